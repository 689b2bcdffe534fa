"""How `compiled.toml` scales with the number of players."""

from agents.algorithms.sample_unit import samples_in_a_step
from agents.experiment.tuning import Settings, Tuning

_FEW_PLAYERS = 16
"""The preset counts worlds and their steps, and suits worlds of up to this many."""


class CrowdTuning(Tuning):
    def scaled(self, tuned: Settings) -> Settings:
        """Keeps the players' steps in a rollout, and in a run, about as many as with a few."""
        crowding = -(-len(self.domain.codec.agents) // _FEW_PLAYERS)
        if crowding == 1:
            return {}
        names = {"num_envs", "n_timesteps", "eval_every", "eval_episodes"}
        if self.config.trainer != "bc" and samples_in_a_step(self.config.with_defaults(tuned), self.domain) == 1:
            names.add("batch_size")
        sources = getattr(tuned, "sources", {})
        # A domain's own values were chosen for its players.
        return {name: max(tuned[name] // crowding, 1) for name in names if "compiled.toml" in sources.get(name, "")}
