"""A domain of your own, in one file: a courier fetches a parcel and delivers it, among shelves.

    python scripts/bc.py --dagger --task examples/courier.py
    python scripts/ppo_finetune.py --task examples/courier.py
    python scripts/evaluate.py --task examples/courier.py
    python scripts/watch.py --task examples/courier.py
    python scripts/play.py --task examples/courier.py

The compiled functions run on the CPU and on CUDA, so they allocate nothing: no lists, and no new arrays.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field

from experts import compiled_expert
from taxi_il import CompiledDomain, Scoring, compiled, draw_below, draw_fraction, record, register_domain
from taxi_il.grid import MOVES, distances_to, neighbours_of

FLOOR = (
    ".......",
    ".##.##.",
    ".......",
    ".##.##.",
    ".......",
)
BLOCKED = np.array([[mark == "#" for mark in line] for line in FLOOR])
NUM_CELLS, NUM_FREE = BLOCKED.size, int((~BLOCKED).sum())
"""Cells are numbered `row * width + col`."""

NUM_MOVES = len(MOVES)
HANDLE = NUM_MOVES
"""The action that picks the parcel up, or hands it over."""

# A row holds the observation, and then a flag for each legal action.
CELL, GOAL, IS_LOADED, MASK = range(4)


@compiled
def start(rules: Any, world: Any) -> None:
    """Each world has a random stream of its own, so an episode does not depend on the batch or the device."""
    world.cell = rules.free_cells[draw_below(world, NUM_FREE)]
    parcel = draw_below(world, NUM_FREE)
    world.parcel = rules.free_cells[parcel]
    world.address = rules.free_cells[(parcel + 1 + draw_below(world, NUM_FREE - 1)) % NUM_FREE]
    world.is_loaded = False


@compiled
def goal_of(world: Any) -> int:
    return world.address if world.is_loaded else world.parcel


@compiled
def advance(rules: Any, world: Any, actions: Any, out: Any) -> bool:
    """Returns whether the parcel has arrived. The step limit is applied for you."""
    action, goal = actions[0], goal_of(world)
    out.reward[0] = -1
    if action < NUM_MOVES:
        before = rules.distances[world.cell, goal]
        if draw_fraction(world) >= rules.slip:
            world.cell = rules.neighbours[world.cell, action]
        out.shaped_reward[0] = before - rules.distances[world.cell, goal]
        return False
    if world.is_loaded:
        out.reward[0] += 20
        return True
    world.is_loaded = True
    return False


@compiled
def observe(rules: Any, world: Any, rows: Any) -> None:
    row = rows[0]
    row[CELL], row[GOAL], row[IS_LOADED] = world.cell, goal_of(world), world.is_loaded
    for move in range(NUM_MOVES):
        row[MASK + move] = rules.neighbours[world.cell, move] != world.cell
    row[MASK + HANDLE] = world.cell == goal_of(world)


@compiled
def shortest_way(rules: Any, row: Any, best: Any) -> None:
    """The teacher flags every best action, so that the network need not learn how it breaks ties."""
    cell, goal = row[CELL], row[GOAL]
    for move in range(NUM_MOVES):
        best[move] = rules.distances[rules.neighbours[cell, move], goal] < rules.distances[cell, goal]
    best[HANDLE] = cell == goal


@register_domain
class Courier(CompiledDomain):
    class Settings(CompiledDomain.Settings):
        step_limit: int = Field(60, ge=1, le=1000)
        slip: float = Field(0.0, ge=0, lt=1)
        """The chance that a move goes nowhere."""

    kind = "courier"
    tasks = {"courier": {}, "courier_icy": {"slip": 0.3}}
    experts = {"shortest_way": compiled_expert(shortest_way)}
    tuned = {
        "bc": {"n_timesteps": 100_000, "eval_every": 50_000},
        "ppo": {"n_timesteps": 600_000, "shape_rewards": True},
        "ppo_finetune": {"n_timesteps": 400_000},
    }

    world = record("cell parcel address", flags="is_loaded")
    start, advance, observe = start, advance, observe
    observation_space = spaces.MultiDiscrete([NUM_CELLS, NUM_CELLS, 2])
    num_actions = NUM_MOVES + 1
    action_names = ("up", "down", "left", "right", "interact")
    masks_actions = True
    shapes_rewards = True
    scoring = Scoring(outcomes=("delivered", "out_of_time"), minimizes_steps=True)

    def tables(self) -> dict[str, np.ndarray]:
        """These join the settings in `rules`."""
        neighbours = neighbours_of(BLOCKED)
        return {"neighbours": neighbours, "distances": distances_to(neighbours), "free_cells": np.flatnonzero(~BLOCKED)}

    def draw_text(self, world: Any) -> str:
        """GIFs and reports show this too, unless you write `draw_picture`."""
        marks = [list(line) for line in FLOOR]
        parcel = world.cell if world.is_loaded else world.parcel
        for cell, mark in ((world.address, "A"), (parcel, "p"), (world.cell, "C" if world.is_loaded else "c")):
            row, col = divmod(int(cell), BLOCKED.shape[1])
            marks[row][col] = mark
        return "\n".join(" ".join(line) for line in marks)
