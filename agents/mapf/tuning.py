"""How `presets/mapf.toml` scales with the fleet."""

from agents.algorithms.sample_unit import samples_in_a_step
from agents.experiment.tuning import Settings, Tuning

_ROBOTS = 64
"""The preset counts worlds and their steps, for worlds of this many."""


class FleetTuning(Tuning):
    def scaled(self, tuned: Settings) -> Settings:
        """Keeps the robots' steps in a rollout, and in a run, as many."""
        robots = max(self.domain.num_players, _ROBOTS // 4)
        names = ["num_envs", "n_timesteps", "eval_every", "eval_episodes"]
        scaled = {name: max(tuned[name] * _ROBOTS // robots, 1) for name in names}
        scaled["num_envs"] = min(scaled["num_envs"], self.domain.evaluation_batch_size)
        if self.config.trainer != "bc" and samples_in_a_step(self.config.with_defaults(tuned), self.domain) == 1:
            scaled["batch_size"] = max(tuned["batch_size"] // self.domain.num_players, 1)
        return scaled
