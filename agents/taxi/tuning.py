"""Which of `presets/taxi.toml` suits a run, and how it scales with the task's size."""

import math

import numpy as np

from agents.experiment.tuning import Settings, Tuning
from taxi_il.core.domain import SIMULATOR
from taxi_il.domains.taxi.features.fleet import MAX_CANDIDATES
from taxi_il.domains.taxi.features.preprocessors import sees_the_fleet
from taxi_il.domains.taxi.features.routes import MAX_STATIONS
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, Task

_USUAL_PAIRS = 100
"""The presets suit up to this many pairs of stops, counted over all taxis."""
_SMALLEST = {"num_envs": 16, "batch_size": 32, "buffer_capacity": 4096, "n_timesteps": 8192, "eval_every": 4096}
_USUAL_TOKENS = 32
"""Pairs of a taxi and a passenger whom it weighs, as in `fleet4`."""
_USUAL_ENTRIES = 6 * 16 * 12
"""About those of a world's observations in `rush6`."""
_REAL_ENVS, _REAL_EVAL_EPISODES = 16, 200
"""multi-taxi's worlds are stepped one by one, so many of them gain nothing."""


class TaxiTuning(Tuning):
    def facts(self) -> dict[str, object]:
        """A task file that only shares a named task's name does not get its settings."""
        task = self.domain.task
        is_named = task.name in NAMED_TASKS and task == Task.from_definition(task.name, NAMED_TASKS[task.name])
        return {"task": task.name if is_named else "own", "shape": _shape_of(task)}

    def sections(self, features: str) -> list[str]:
        config, task = self.config, self.domain.task
        can_be_quick = task.options.num_taxis == 1 and config.backend == SIMULATOR and not config.memory
        has_route_features = features in ("routes", "fuel") and not self.domain.traits.has_chance
        if config.trainer == "bc":
            asks_optimum = can_be_quick and config.expert == "optimal" and not config.demonstrations
            if asks_optimum and (has_route_features or features == "symbolic"):
                return ["from_optimum"]
            asks_bfs = config.expert == "bfs" and not (config.demonstrations or config.python_arguments)
            return ["bc", *["from_bfs"] * (can_be_quick and asks_bfs)]
        if features == "symbolic":
            has_choices = config.trainer == "ppo_finetune"
        else:  # Each change of fuel invalidates the cached values of the `routes` network.
            has_choices = has_route_features and not (features == "routes" and _has_tank(task))
        return [*super().sections(features), "on_choices" if can_be_quick and has_choices else "every_step"]

    def scaled(self, tuned: Settings) -> Settings:
        taxis, variants = self.domain.task.options.num_taxis, self.domain.task.variants
        passengers = max(options.num_passengers for options in variants)
        sizing = {"fleet": _for_fleet, "dispatch": _for_dispatch}.get(tuned["features"], _shrunk)
        sized = tuned | sizing(tuned, taxis, passengers)
        if self.config.backend == SIMULATOR:
            return sized
        horizon = sized["horizon"] * sized["num_envs"] // _REAL_ENVS
        return sized | {"num_envs": _REAL_ENVS, "horizon": horizon, "eval_episodes": _REAL_EVAL_EPISODES}


def _shrunk(tuned: Settings, taxis: int, passengers: int) -> Settings:
    """A step's cost grows with the pairs of stops. Keep a large task within a small one's memory and time."""
    factor = 2 ** max(0, math.floor(math.log2(taxis * passengers**2 / _USUAL_PAIRS)))
    shrunk = {name: max(tuned[name] // factor, least) for name, least in _SMALLEST.items() if name in tuned}
    # Larger tasks also have longer episodes.
    return shrunk | {"eval_episodes": max(tuned["eval_episodes"] // factor**2, 8)}


def _for_fleet(tuned: Settings, taxis: int, passengers: int) -> Settings:
    """A larger world costs more, but also holds more choices to learn from."""
    size = max(taxis * min(passengers, MAX_CANDIDATES) / _USUAL_TOKENS, 0.25)
    sixteenths = min(max(round(16 / size), 2), 32)
    batches = tuned.keys() & {"num_envs", "batch_size", "buffer_capacity"}
    return {name: tuned[name] * sixteenths // 16 for name in batches} | {
        "n_timesteps": int(round(tuned["n_timesteps"] / size**0.5, -4)),
        "eval_episodes": min(round(tuned["eval_episodes"] / size**1.5), 4000),
    }


def _for_dispatch(tuned: Settings, taxis: int, passengers: int) -> Settings:
    """A rollout keeps each taxi's observation of each slot, which has a flag for each taxi."""
    size = max(taxis * passengers * (6 + taxis) / _USUAL_ENTRIES, 1)
    horizon = tuned["horizon"] if size < 8 else min(tuned["horizon"], 40)
    num_envs = max(min(int(tuned["num_envs"] * tuned["horizon"] * 2 / (size * horizon)), tuned["num_envs"]), 8)
    budget = Tuning.run_of(int(round(tuned["n_timesteps"] / size**0.5, -3)), tuned)
    batch_size = max(int(tuned["batch_size"] / size**0.5), 64)
    return budget | {
        "num_envs": num_envs,
        "horizon": horizon,
        "batch_size": batch_size,
        "eval_episodes": max(int(tuned["eval_episodes"] / size**0.5), 16),
    }


def _shape_of(task: Task) -> str:
    if task.options.demand:
        return "demand"
    if task.has_images or task.has_view:
        return "images" if task.has_images else "view"
    if task.options.num_taxis > 1:
        return "fleet" if sees_the_fleet(task) else "blind_fleet"
    return (
        "tank_near_stations" if all(map(_suits_fuel_network, task.variants)) else "tank" if _has_tank(task) else "plain"
    )


def _has_tank(task: Task) -> bool:
    return any(options.taxis[0].max_fuel for options in task.variants)


def _suits_fuel_network(options: Options) -> bool:
    """To plan its refuelling, it must see every station, and from one of them reach any cell and come back."""
    taxi, grid = options.taxis[0], options.domain_map
    stations = np.flatnonzero(grid.symbols == taxi.fuel_type)
    if options.is_stochastic or not taxi.max_fuel or not 0 < len(stations) <= MAX_STATIONS:
        return False
    return 2 * int(grid.distances(stations).min(0)[grid.free_cells].max()) + 2 <= taxi.max_fuel
