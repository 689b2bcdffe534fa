"""Two quick ways to train one taxi on the simulator: from the optimum's regrets, and by PPO on its choices alone."""

from typing import Any

import numpy as np

from agents.config import ImitationConfig
from taxi_il.domains.taxi.features.routes import MAX_STATIONS
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.training.config import TrainingConfig

Settings = dict[str, Any]

# Unlike bfs, the optimum has more to teach than an untrained network knows, so a longer run and a larger network pay.
_ORDER_FROM_REGRETS: Settings = {
    "regret_coef": 1.0,
    "optimizer": "muon",
    "width": 48,
    "depth": 3,
    "n_timesteps": 400_000,
    "eval_episodes": 1000,
    "updates_per_iteration": 64,
    "learning_rate": 5e-3,
    "buffer_capacity": 100_000,
}
_FROM_REGRETS: dict[str, Settings] = {
    "routes": _ORDER_FROM_REGRETS,
    "fuel": _ORDER_FROM_REGRETS | {"width": 32},
    "symbolic": {"regret_coef": 1.0, "optimizer": "muon", "n_timesteps": 600_000},
}
_ORDER_FROM_REGRETS_BY_TASK: dict[str, Settings] = {
    "pickup8": {"depth": 2, "n_timesteps": 500_000},
    "deliver3": {"depth": 2, "n_timesteps": 200_000},
    "general": {"n_timesteps": 1_000_000},
}

# About one step in ten is a choice. The entropy bonus keeps the close calls among them from being settled too soon.
_ON_CHOICES: Settings = {
    "choice_threshold": 0.1,
    "entropy_coef": 0.05,
    "optimizer": "muon",
    "batch_size": 256,
    "shuffle_run_length": 1,
    "gae_lambda": 0.7,
    "learning_rate": 3e-3,
    "n_timesteps": 2_000_000,
}
_ON_CHOICES_BY_TASK: dict[str, Settings] = {
    "deliver3": {"n_timesteps": 1_000_000},
    "general": {"n_timesteps": 3_000_000},
}
_FUEL_ON_CHOICES: Settings = {"learning_rate": 2e-3, "n_timesteps": 3_000_000}
# This network also finds its own way, where even a rare slip must be learned from.
_PICKUP3_ON_CHOICES: Settings = {
    "choice_threshold": 0.002,
    "entropy_coef": 0.02,
    "optimizer": "muon",
    "num_envs": 1024,
    "batch_size": 512,
    "critic_warmup": 4,
    "learning_rate": 4e-3,
    "n_timesteps": 3_000_000,
}


def one_taxi_changes(config: TrainingConfig, task: Task, features: str, name: str) -> Settings:
    """To the general defaults. `name` is the task's if it is a named one, and otherwise empty."""
    if task.options.num_taxis > 1 or config.backend != "simulator" or config.memory:
        return {}
    is_calm = not any(options.is_stochastic for options in task.variants)
    is_handed_the_way = features in ("routes", "fuel") and is_calm
    if isinstance(config, ImitationConfig):
        if config.expert != "optimal" or config.demonstrations:
            return {}
        if is_handed_the_way:
            return _FROM_REGRETS[features] | _ORDER_FROM_REGRETS_BY_TASK.get(name, {})
        return _FROM_REGRETS[features] if features == "symbolic" else {}
    if (name, features, config.trainer) == ("pickup3", "symbolic", "ppo_finetune"):
        return _PICKUP3_ON_CHOICES
    # The `routes` network thinks again whenever its fuel falls.
    if not is_handed_the_way or (features == "routes" and has_tank(task)):
        return {}
    return _ON_CHOICES | (_FUEL_ON_CHOICES if features == "fuel" else _ON_CHOICES_BY_TASK.get(name, {}))


def has_tank(task: Task) -> bool:
    return any(options.taxis[0].max_fuel for options in task.variants)


def suits_fuel_network(task: Task) -> bool:
    """To plan its refuelling, it must see every station, and from one of them reach any cell and come back."""
    return all(map(_is_within_reach_of_few_stations, task.variants))


def _is_within_reach_of_few_stations(options: Options) -> bool:
    taxi, grid = options.taxis[0], options.domain_map
    stations = np.flatnonzero(grid.symbols == taxi.fuel_type)
    if options.num_taxis > 1 or options.is_stochastic or not taxi.max_fuel or not 0 < len(stations) <= MAX_STATIONS:
        return False
    return 2 * int(grid.distances(stations).min(0)[grid.free_cells].max()) + 2 <= taxi.max_fuel
