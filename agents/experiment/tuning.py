"""What a domain's presets need that is not data."""

from typing import Any

Settings = dict[str, Any]


class Tuning:
    """For one run. A domain overrides what it needs, and lists its subclass in `agents/registry.py`."""

    trains_on_one_row = False
    """Whether PPO with partners needs only the learner's own row of a world. That holds if the agents are a team with
    one common reward, who move at once, and if no feature and no potential reads the others' rows."""

    def __init__(self, domain: Any, config: Any) -> None:
        self.domain, self.config = domain, config

    def facts(self) -> dict[str, object]:
        """What a preset's `when` may ask about."""
        return {"task": self.domain.name}

    def sections(self, features: str) -> list[str]:
        """Those of a preset that apply to this run, the most specific last."""
        trainer = self.config.trainer
        return ["bc"] if trainer == "bc" else ["rl", trainer, *["with_partners"] * self.config.has_partners]

    def scaled(self, tuned: Settings) -> Settings:
        """Changes to the preset's values for the size of this task."""
        return {}

    @staticmethod
    def run_of(steps: int, tuned: Settings) -> Settings:
        """Another budget, with as many evaluations."""
        return {"n_timesteps": steps, "eval_every": tuned["eval_every"] * steps // tuned["n_timesteps"]}
