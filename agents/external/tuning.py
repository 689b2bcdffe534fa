"""Which of `presets/external.toml` suits an environment, and how its noise scales with the run's length."""

from agents.experiment.tuning import Settings, Tuning

_SMALLEST_PICTURE = 32
"""Pixels along a side. A smaller array of bytes is more likely a grid of codes, and is read flat unless asked."""
_LOG_STD_TRAVEL, _LARGEST_LOG_STD_STEP = 8.0, 0.01
"""What the steps of a Gaussian's log deviation should add up to over a run, and how large one may be."""


class ExternalTuning(Tuning):
    def facts(self) -> dict[str, object]:
        image = self.domain.codec.image
        is_picture = image and image.is_all and sorted(image.shape)[-2] >= _SMALLEST_PICTURE
        return super().facts() | {"observes_pictures": bool(is_picture) and not self.config.normalize_observations}

    def scaled(self, tuned: Settings) -> Settings:
        """A gain that lets the noise on `Box` actions narrow within the run. From the default budget up, that is 1.

        Samples are clipped to the bounds, so while the noise is wide the best mean lies beyond the best action, often
        at a bound. A policy whose noise never narrowed would play that mean.
        """
        if self.config.trainer == "bc" or not getattr(self.domain.codec.action_space, "box_columns", ()):
            return {}
        run = self.config.with_defaults(tuned)
        gradient_steps = run.n_timesteps * run.n_epochs / min(run.batch_size, run.num_envs * run.horizon)
        step = min(_LOG_STD_TRAVEL / gradient_steps, _LARGEST_LOG_STD_STEP)
        return {"log_std_gain": max(round(step / run.learning_rate, 1), 1.0)}
