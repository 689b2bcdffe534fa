"""How `presets/hanabi.toml` scales with the game."""

from agents.experiment.tuning import Settings, Tuning

_FULL_SCORE = 25


class HanabiTuning(Tuning):
    def scaled(self, tuned: Settings) -> Settings:
        """PPO runs for longer where there is more to score."""
        top_score = self.domain.settings.colors * self.domain.settings.ranks
        return (
            {} if self.config.trainer == "bc" else self.run_of(tuned["n_timesteps"] * top_score // _FULL_SCORE, tuned)
        )
