"""One episode of an evaluation, played again to be looked at."""

from contextlib import closing

import torch
from PIL import Image

from taxi_il.core.batch import Step
from taxi_il.core.domain import Domain
from taxi_il.evaluation.comparison import NamedPolicy
from taxi_il.evaluation.episodes import play_and_judge
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.evaluation.wording import counted


class Replay:
    """`mode` says how it will be shown: `ansi` or `rgb_array`. Past its last step, a replay stays as it ended."""

    def __init__(
        self, named: NamedPolicy, domain: Domain, episode: int, seed: int, device: torch.device, mode: str
    ) -> None:
        self.name, self.scoring, self.recording = named.name, domain.scoring, domain.recording(mode)
        self.steps_per_second = self.recording.steps_per_second
        self._returns: list[float] = []
        with closing(self.recording.domain.evaluation_batch(range(episode, episode + 1), device, seed)) as batch:

            def on_frame(step: Step) -> None:
                paid = float(domain.codec.total_reward(step.reward))
                self._returns.append(self._returns[-1] + paid if self._returns else 0.0)
                self.recording.keep(step, batch)

            named.policy.reseed(seed, episode)
            with closing(EvaluationProgress(f"Playing {named.name}", 1)) as progress:
                played = play_and_judge(named.policy, batch, domain, on_frame, progress)
        assert played.agent_failures is not None and played.agent_failure_steps is not None
        self.steps, self.outcome = int(played.steps[0]), int(played.outcomes[0])
        self.score = float(played.scores(domain)[0])
        self._ending = "cut short" if played.cut_report() else self.scoring.name_of(self.outcome)
        self._agent_failure_step, code = int(played.agent_failure_steps[0]), int(played.agent_failures[0])
        is_early = code and (code != self.outcome or self._agent_failure_step < self.steps)
        self.agent_failure = f"{self.scoring.name_of(code)} at step {self._agent_failure_step:,}" if is_early else ""
        """A failure of some agents that did not end the episode."""
        self._agent_failure_is_outcome = code == self.outcome

    def progress(self, step: int) -> str:
        step = min(step, self.steps)
        text, name = f"step {step}, return {round(self._returns[step], 2):g}", self.scoring.score
        return f"{text}, {name} {self.score:.4g}" if step == self.steps and name in self.scoring.metrics else text

    def verdict(self, step: int) -> str:
        """Empty until an agent has failed, or the episode has ended."""
        failure = self.agent_failure if step >= self._agent_failure_step else ""
        if step < self.steps or (failure and self._agent_failure_is_outcome):
            return failure
        return f"{self._ending}, {failure}" if failure else self._ending

    def summary(self) -> str:
        ending = "ended" if self.agent_failure and self._agent_failure_is_outcome else self._ending
        return ", ".join(filter(None, [self.agent_failure, f"{ending} after {counted(self.steps, 'step')}"]))

    def text(self, step: int, coloured: bool) -> str:
        return self.recording.text(min(step, self.steps), coloured)

    def picture(self, step: int) -> Image.Image:
        return self.recording.picture(min(step, self.steps))
