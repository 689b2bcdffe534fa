"""How `presets/overcooked.toml` scales with the kitchen."""

from agents.experiment.footprint import feature_size, rollout_bytes
from agents.experiment.tuning import Settings, Tuning
from taxi_il.domains.overcooked.grid import FLOOR

_SMALL_FLOOR, _MOST_GROWTH = 16, 4
_ROLLOUT_BYTES, _BUFFER_BYTES = 2**30, 2**29
"""Fixed budgets and not the free memory, so that a command trains alike on every machine."""


class KitchenTuning(Tuning):
    trains_on_one_row = True

    def scaled(self, tuned: Settings) -> Settings:
        """An observation grows with the grid, and there is one for each cook."""
        kitchen, features, horizon = self.domain, tuned["features"], tuned["horizon"]
        growth = min(max(len(kitchen.grid.cells(FLOOR)) / _SMALL_FLOOR, 1), _MOST_GROWTH)
        num_envs = _halved(tuned["num_envs"], _ROLLOUT_BYTES // rollout_bytes(kitchen, features, horizon, 0))
        noise = None if getattr(self.config, "is_offline", False) else kitchen.action_noise or tuned["action_noise"]
        scaled = self.run_of(round(growth * tuned["n_timesteps"]), tuned) | {
            "num_envs": num_envs,
            "action_noise": noise,
        }
        if "buffer_capacity" not in tuned:
            return scaled | {"batch_size": min(tuned["batch_size"], num_envs * horizon)}
        most_labels = _BUFFER_BYTES // feature_size(kitchen, features)
        return scaled | {"buffer_capacity": _halved(tuned["buffer_capacity"], most_labels)}


def _halved(count: int, most: int) -> int:
    while count > max(most, 1):
        count //= 2
    return count
