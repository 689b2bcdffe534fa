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


@compiled
def _deal_cards(rules, world):
    world.length = 2 + draw_below(world, 2)
    for player in range(rules.num_players):
        world.cards[player], world.owed[player] = draw_below(world, 3), 0


@compiled
def _pay_a_step_late(rules, world, actions, out):
    for player in range(rules.num_players):
        out.reward[player] = world.owed[player]
        world.owed[player] = actions[player] == world.cards[player]
        world.cards[player] = draw_below(world, 3)
    return world.steps == world.length


@compiled
def _show_a_card(rules, world, player, row):
    row[0], row[1] = world.cards[player], world.owed[player]
    for action in range(4):
        row[2 + action] = action < 3 or player % 2


@compiled
def _show_the_length(rules, world, player, row):
    row[0] = world.length + player


@compiled
def _show_all_cards(rules, world, rows):
    for player in range(rules.num_players):
        _show_a_card(rules, world, player, rows[player])


@compiled
def _show_all_lengths(rules, world, rows):
    for player in range(rules.num_players):
        _show_the_length(rules, world, player, rows[player])


@compiled
def _count_and_name(rules, row, best, scratch):
    """Right only if the scratch is this call's own, and zeroed."""
    scratch.counts[row[0]] += 1
    for card in range(3):
        best[card] = scratch.counts[card] == 1


@compiled
def _match(rules, rows, best, scratch):
    """Each player in turn takes its card's action, or the next that nobody has. When none is left, it takes 0."""
    for player in range(rules.num_players):
        choice = 0
        for offset in range(3):
            action = (rows[player, 0] + offset) % 3
            if not scratch.taken[action]:
                choice, scratch.taken[action] = action, True
                break
        best[player, choice] = True


class Cards(CompiledDomain):
    """Each player sees a new card at each step, and is paid 1 on the next step for naming it.

    An episode has two or three steps. Odd players may also take a fourth action, which never pays.
    """

    class Settings(CompiledDomain.Settings):
        players: int = 3

    kind = "cards"
    tasks = {"cards": {"players": 10_000}}
    experts = {
        "namer": compiled_expert(_count_and_name, scratch=record(counts=("i4", (3,)))),
        "matching": compiled_expert(
            _match, scratch=lambda task: record(taken=("?", (task.num_actions,))), whole_world=True
        ),
    }
    start, advance, observe, reveal = _deal_cards, _pay_a_step_late, _show_a_card, _show_the_length
    observation_space = spaces.MultiDiscrete([3, 2])
    num_actions, state_size = 4, 1
    observes_per_player = masks_actions = True

    def setup(self):
        self.num_players = self.settings.players
        self.world = record("length", cards=("i1", (self.num_players,)), owed=("?", (self.num_players,)))


class CardsByWorld(Cards):
    """The same game, observed by one call for each world."""

    observe, reveal, observes_per_player = _show_all_cards, _show_all_lengths, False


class MatchedCards(Cards):
    experts = {"matching": Cards.experts["matching"]}


def per_player_domains():
    """Between them, they use every kernel over agents and both kinds of scratch."""
    return {"cards": Cards(), "matched_cards": MatchedCards()}
