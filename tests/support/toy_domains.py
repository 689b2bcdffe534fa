"""Compiled domains with known answers. None is registered until a test asks."""

import numpy as np
from gymnasium import spaces

from experts import compiled_expert
from taxi_il import CompiledDomain, compiled, draw_below, record


@compiled
def _deal(rules, world):
    world.coin, world.first_move = draw_below(world, 2), 0


@compiled
def _relay(rules, world, actions, out):
    if world.steps == 1:
        world.first_move = actions[0]
        return False
    out.reward[0] = out.reward[1] = (world.first_move == 1) + 10 * world.coin
    out.shaped_reward[0] = out.shaped_reward[1] = 5 * (world.first_move == 0)
    return True


@compiled
def _show_the_turn(rules, world, rows):
    for player in range(2):
        rows[player, 0] = world.steps
        rows[player, 1] = rows[player, 2] = world.steps == player == 0
        rows[player, 3] = world.steps == player == 1


@compiled
def _show_the_coin(rules, world, rows):
    rows[0, 0], rows[1, 0] = world.coin, 2


@compiled
def _name_the_coin(rules, row, best):
    best[int(row[0])] = True


class Relay(CompiledDomain):
    """Player 0 chooses 0 or 1. Player 1 can only pass, with action 2, and on that turn the team is paid.

    It gets 1 for a choice of 1, and 10 for a coin that nobody sees. The shaped reward tempts it to choose 0.
    """

    kind = "relay"
    tasks = {"relay": {}}
    experts = {"peeker": compiled_expert(_name_the_coin, sees_state=True)}
    world = record("coin first_move")
    start, advance, observe, reveal = _deal, _relay, _show_the_turn, _show_the_coin
    observation_space = spaces.Box(0, 2, (1,), np.float32)
    num_actions, num_players, state_size = 3, 2, 1
    takes_turns = masks_actions = shares_reward = shapes_rewards = True


@compiled
def _deal_a_cue(rules, world):
    world.cue, world.length = draw_below(world, 2), 3 + draw_below(world, 2)


@compiled
def _judge_the_answer(rules, world, actions, out):
    is_last = world.steps == world.length
    out.reward[0] = is_last and actions[0] == world.cue
    return is_last


@compiled
def _flash_the_cue(rules, world, rows):
    rows[0, 0] = 2 * world.cue - 1 if world.steps == 0 else 0


@compiled
def _show_the_cue(rules, world, rows):
    rows[0, 0] = world.cue


class Recall(CompiledDomain):
    """A coin is shown at the start and never again. Naming it on the last step, the third or the fourth, pays 1.

    Every later observation is 0, so without memory any policy earns 0.5 on average.
    """

    kind = "recall"
    tasks = {"recall": {}}
    experts = {"peeker": compiled_expert(_name_the_coin, sees_state=True)}
    world = record("cue length")
    start, advance, observe, reveal = _deal_a_cue, _judge_the_answer, _flash_the_cue, _show_the_cue
    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    num_actions, state_size = 2, 1
