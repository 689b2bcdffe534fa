"""One large world: 10,000 walkers cross a square that wraps round, each to its own goal, and avoid sharing a cell.

    python scripts/ppo.py --task examples/crowd.py
    python scripts/evaluate.py --task examples/crowd.py

Each walker's observation is written by a call of its own, so one world uses every core, or a whole GPU.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field

from experts import compiled_expert
from taxi_il import CompiledDomain, compiled, draw_below, record, register_domain

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
NUM_MOVES = len(MOVES)
SIGHT = 3
VIEW = 2 * SIGHT + 1


@compiled
def start(rules: Any, world: Any) -> None:
    world.walkers_in[:] = 0
    for player in range(rules.num_players):
        for axis in range(2):
            world.place[player, axis] = draw_below(world, rules.side)
            world.goal[player, axis] = draw_below(world, rules.side)
        world.walkers_in[world.place[player, 0], world.place[player, 1]] += 1


@compiled
def progress(rules: Any, place: Any, goal: Any, move: int) -> int:
    """1 for a move towards the goal, -1 for one away from it, and 0 for one across."""
    axis = move // 2
    ahead = (goal[axis] - place[axis]) * MOVES[move][axis] % rules.side
    return 0 if ahead == 0 else 1 if 2 * ahead <= rules.side else -1


@compiled
def advance(rules: Any, world: Any, actions: Any, out: Any) -> bool:
    """Walkers move in turn. Each is paid its own progress, less 1 for entering a cell that is taken."""
    for player in range(rules.num_players):
        place, goal, move = world.place[player], world.goal[player], actions[player]
        row, col = (place[0] + MOVES[move][0]) % rules.side, (place[1] + MOVES[move][1]) % rules.side
        out.reward[player] = progress(rules, place, goal, move) - (world.walkers_in[row, col] > 0)
        world.walkers_in[place[0], place[1]] -= 1
        world.walkers_in[row, col] += 1
        place[0], place[1] = row, col
        if row == goal[0] and col == goal[1]:
            goal[0], goal[1] = draw_below(world, rules.side), draw_below(world, rules.side)
    return False


@compiled
def observe(rules: Any, world: Any, player: int, row: Any) -> None:
    """What each move would gain, and then which cells in sight are taken."""
    place = world.place[player]
    for move in range(NUM_MOVES):
        row[move] = progress(rules, place, world.goal[player], move)
    for down in range(VIEW):
        line = world.walkers_in[(place[0] + down - SIGHT) % rules.side]
        for right in range(VIEW):
            row[NUM_MOVES + down * VIEW + right] = line[(place[1] + right - SIGHT) % rules.side] > 0


@compiled
def greedy(rules: Any, row: Any, best: Any, scratch: Any) -> None:
    """The moves that pay most at once."""
    most = -2
    for move in range(NUM_MOVES):
        scratch.pay[move] = row[move] - row[NUM_MOVES + (SIGHT + MOVES[move][0]) * VIEW + SIGHT + MOVES[move][1]]
        most = max(most, scratch.pay[move])
    for move in range(NUM_MOVES):
        best[move] = scratch.pay[move] == most


@register_domain
class Crowd(CompiledDomain):
    class Settings(CompiledDomain.Settings):
        step_limit: int = Field(32, ge=1, le=10_000)
        walkers: int = Field(10_000, ge=1, le=1_000_000)
        side: int = Field(200, ge=VIEW, le=4096)

    kind = "crowd"
    tasks = {"crowd": {}}
    experts = {"greedy": compiled_expert(greedy, scratch=record(pay=("i4", (NUM_MOVES,))))}
    # Steps are those of a world, and each of them makes 10,000 samples.
    tuned = {
        trainer: {"num_envs": 1, "horizon": 8, "n_timesteps": 128, "eval_every": 64, "eval_episodes": 1, "width": 32}
        for trainer in ("bc", "ppo", "ppo_finetune")
    }
    test_episodes = 10

    start, advance, observe = start, advance, observe
    observes_per_player = True
    observation_space = spaces.Box(-1, 1, (NUM_MOVES + VIEW * VIEW,), np.int8)
    num_actions = NUM_MOVES

    def setup(self) -> None:
        self.num_players, side = self.settings.walkers, self.settings.side
        cells = ("i4", (self.num_players, 2))
        self.world = record(place=cells, goal=cells, walkers_in=("i4", (side, side)))
