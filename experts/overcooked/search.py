"""A beam search over the cooks' joint actions, by the simulator's own rules."""

from typing import NamedTuple

import numpy as np

from experts.overcooked.guide import Guide
from experts.overcooked.promise import Needs, promise
from taxi_il.domains.compiled import MAX_STEP_LIMIT
from taxi_il.domains.overcooked.grid import COUNTER, FLOOR
from taxi_il.domains.overcooked.items import NOTHING, ONE_TICK, SOUP, recipe_of
from taxi_il.domains.overcooked.rules import INTERACT, NUM_ACTIONS, STAY, faced_cell, play
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Rules

_TIE = 1e-9
_JOINT_ACTIONS = NUM_ACTIONS**2
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class Found(NamedTuple):
    """For each state that was searched from."""

    plan: Array
    """[steps]: joint actions, each the first cook's times `NUM_ACTIONS` plus the second's."""
    best: Array
    """[cooks, actions]: flags for the first actions of this plan, and of any that is as good."""
    makes_progress: Array
    """Whether the plan serves a soup or changes a pot."""


class _Nodes(NamedTuple):
    states: Array
    """[nodes, entries]: the cooks' poses, and then the items."""
    served: Array
    """The worth of the soups served on the way."""
    score: Array
    """That, and the state's promise."""
    history: Array
    """The weighted sum of the earlier scores."""
    openings: Array
    """A bit for each first joint action that leads here as well as any."""
    origin: Array
    """The parent's number times `_JOINT_ACTIONS`, plus the joint action."""
    niche: Array
    """Of the states in one niche, only the best is kept."""


class _Room(NamedTuple):
    """To work in."""

    table: Array
    """A hash table of the children, by niche."""
    needs: Needs
    actions: Array
    rewards: Array


@compiled_for_cpu
def _make_nodes(count: int, entries: int) -> _Nodes:
    states, numbers, bits = np.empty((count, entries), np.int32), np.zeros((3, count)), np.zeros((3, count), np.int64)
    return _Nodes(states, numbers[0], numbers[1], numbers[2], bits[0], bits[1], bits[2])


@Kernel
@compiled_for_cpu
def search(index: int, variants: Array, guide: Guide, width: int, is_ending: bool, states: Array, out: Found) -> None:
    """With `is_ending` the episode is over after the plan, so only the soups that it serves count."""
    rules, entries, depth = variants[0], states.shape[1], out.plan.shape[1]
    beam, children = _make_nodes(width, entries), _make_nodes(width * _JOINT_ACTIONS + 1, entries)
    pots = rules.first_counter - rules.num_players
    needs = Needs(np.zeros((pots, SOUP), np.int64), np.zeros((pots, SOUP)), np.zeros(2), np.zeros(2, np.int64))
    table = np.empty(1 << int(np.log2(width * _JOINT_ACTIONS) + 2), np.int32)
    room, ranks = _Room(table, needs, np.zeros(2, np.int64), np.zeros((2, 2))), np.empty(width)
    origins, size = np.empty((depth, width), np.int32), 1
    _copy(states[index], beam.states[0])
    for step in range(depth):
        steps_left = depth - step - 1 if is_ending else MAX_STEP_LIMIT
        count = _expand(rules, guide, beam, size, children, room, steps_left)
        size = _keep_best(children, count, beam)
        for node in range(size):
            origins[step, node] = beam.origin[node]

    winner, openings = 0, 0
    for node in range(size):
        ranks[node] = beam.served[node] if is_ending else beam.score[node] + beam.history[node]
        winner = node if ranks[node] > ranks[winner] else winner
    for node in range(size):
        openings |= beam.openings[node] if ranks[node] >= ranks[winner] - _TIE else 0
    _flag(openings, out.best[index])
    out.makes_progress[index] = beam.served[winner] > 0
    for pot in range(2 * rules.num_players, rules.num_players + rules.first_counter):
        out.makes_progress[index] |= beam.states[winner, pot] != states[index, pot]
    for step in range(depth - 1, -1, -1):
        winner, out.plan[index, step] = divmod(origins[step, winner], _JOINT_ACTIONS)


@compiled
def _expand(rules: Rules, guide: Guide, beam: _Nodes, size: int, children: _Nodes, room: _Room, steps_left: int) -> int:
    """Writes the best state of each niche that follows from the beam into `children`, and returns their number."""
    cooks, count = rules.num_players, 0
    room.table[:] = -1
    for parent in range(size):
        before, history = beam.states[parent], beam.history[parent] + guide.haste * beam.score[parent]
        firsts = _useful_actions(rules, before[0], before[cooks:], 0)
        seconds = _useful_actions(rules, before[1], before[cooks:], 1) if cooks > 1 else 1 << STAY
        for joint in range(_JOINT_ACTIONS):
            room.actions[0], room.actions[1] = divmod(joint, NUM_ACTIONS)
            if not firsts >> room.actions[0] & seconds >> room.actions[1] & 1:
                continue
            state, served = children.states[count], beam.served[parent]
            _copy(before, state)
            play(rules, state[:cooks], state[cooks:], room.actions, room.rewards[0], room.rewards[1])
            for cook in range(cooks):
                if room.rewards[0, cook]:
                    served += guide.worth[recipe_of(before[cooks + cook])]
            score = served + promise(rules, guide, state[:cooks], state[cooks:], room.needs, steps_left)
            openings = beam.openings[parent] or 1 << joint

            children.niche[count] = _niche(rules, state)
            node = _find_or_add(room.table, children.niche, count)
            gain = np.inf if node == count else score + history - children.score[node] - children.history[node]
            if gain > _TIE:
                count += node == count
                _copy(state, children.states[node])
                children.served[node], children.score[node], children.history[node] = served, score, history
                children.openings[node], children.origin[node] = openings, parent * _JOINT_ACTIONS + joint
            elif gain >= -_TIE:
                children.openings[node] |= openings
    return count


@compiled
def _copy(state: Array, into: Array) -> None:
    for entry in range(len(state)):
        into[entry] = state[entry]


@compiled
def _useful_actions(rules: Rules, pose: int, items: Array, cook: int) -> int:
    """A bit for each action, but for some that are plainly the same as staying."""
    useful, ahead = 1 << STAY, faced_cell(rules, pose)
    for direction in range(STAY):
        if direction != pose % 4 or rules.terrain[ahead] == FLOOR:
            useful |= 1 << direction
    is_idle = rules.terrain[ahead] == COUNTER and cook == 0 and items[cook] == items[rules.place_at[ahead]] == NOTHING
    return useful if rules.terrain[ahead] == FLOOR or is_idle else useful | 1 << INTERACT


@compiled
def _niche(rules: Rules, state: Array) -> int:
    """A hash of the cooks' poses and of what is in hands and pots. It keeps the beam from filling with near twins."""
    niche = 0
    for entry in range(rules.num_players + rules.first_counter):
        niche = (niche + (state[entry] if entry < rules.num_players else state[entry] % ONE_TICK)) * _HASH_MULTIPLIER
    return niche


@compiled
def _find_or_add(table: Array, niches: Array, new: int) -> int:
    """The earlier node in the same niche as `new`, or else `new`."""
    slot = niches[new] >> 40 & (len(table) - 1)
    while table[slot] >= 0 and niches[table[slot]] != niches[new]:
        slot = (slot + 1) & (len(table) - 1)
    if table[slot] < 0:
        table[slot] = new
    return table[slot]


@compiled_for_cpu
def _keep_best(children: _Nodes, count: int, beam: _Nodes) -> int:
    """Fills the beam from `children`, and returns its size."""
    size = min(count, len(beam.score))
    ranks = children.score[:count] + children.history[:count]
    least = np.partition(ranks, count - size)[count - size]
    ties, kept = size - np.count_nonzero(ranks > least), 0
    for node, rank in enumerate(ranks):
        if rank > least or (rank == least and ties > 0):
            ties -= rank == least
            _copy(children.states[node], beam.states[kept])
            beam.served[kept], beam.score[kept] = children.served[node], children.score[node]
            beam.history[kept], beam.openings[kept] = children.history[node], children.openings[node]
            beam.origin[kept] = children.origin[node]
            kept += 1
    return kept


@compiled
def _flag(openings: int, best: Array) -> None:
    """Flags each cook's actions so that any pair of flagged ones is among `openings`, and the two need not confer."""
    all_seconds = (1 << NUM_ACTIONS) - 1
    seconds = 0
    for first in (STAY, 0, 1, 2, 3, INTERACT):
        own = openings >> (first * NUM_ACTIONS) & all_seconds
        seconds = seconds or own
        best[0, first] = seconds != 0 and own & seconds == seconds
    for second in range(NUM_ACTIONS if len(best) > 1 else 0):
        best[1, second] = seconds >> second & 1
