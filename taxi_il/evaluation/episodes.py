"""The one evaluation loop: a fixed set of episodes, each played to its end."""

import itertools
import math
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.domain import Domain
from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import trusting
from taxi_il.core.scoring import RETURN, STEPS, SUCCESS
from taxi_il.evaluation.intervals import finite_mean
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.evaluation.wording import counted
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, is_on_host

MAX_EPISODE_STEPS = 10_000
"""Where evaluation cuts an episode of a simulated task that has no limit. External environments name their own cut."""
_STEPS_BETWEEN_LOOKS = 16
"""On a GPU, where asking which episodes have ended makes the host wait."""


@dataclass(frozen=True)
class Episodes:
    """One entry for each episode. A return is the environment's own reward, summed over steps and agents.

    A reward that every player is paid in full counts once.
    """

    returns: np.ndarray
    steps: np.ndarray
    outcomes: np.ndarray
    deadlocked: np.ndarray | None = None
    """Whether it ran out of time while getting nowhere. None where that was not looked for."""
    cut: np.ndarray | None = None
    """Whether we stopped it before the environment did."""
    agent_failures: np.ndarray | None = None
    """The code of a failure that struck an agent while others could go on, or 0."""
    agent_failure_steps: np.ndarray | None = None
    own_metrics: dict[str, np.ndarray] = field(default_factory=dict)
    """The domain's own, by name. NaN where an episode has no value."""

    @classmethod
    def joined(cls, parts: list["Episodes"]) -> "Episodes":
        def join(columns: list[Any]) -> Any:
            if isinstance(columns[0], dict):
                return {name: join([own[name] for own in columns]) for name in columns[0]}
            return None if columns[0] is None else np.concatenate(columns)

        return cls(**join([vars(part) for part in parts]))

    def charged_steps(self, domain: Domain) -> np.ndarray:
        """Where steps are the score, a failed episode counts as the limit, so that dying early does not look quick."""
        if not domain.scoring.minimizes_steps:
            return self.steps
        return np.where(self.outcomes == SUCCESS, self.steps, np.maximum(self.steps, domain.traits.step_limit or 0))

    def by_metric(self, domain: Domain) -> dict[str, np.ndarray]:
        return {RETURN: self.returns, STEPS: self.charged_steps(domain), **self.own_metrics}

    def scores(self, domain: Domain) -> np.ndarray:
        return self.by_metric(domain)[domain.scoring.score]

    def means(self, domain: Domain) -> dict[str, float]:
        """Of each metric that has a value in some episode."""
        return {name: mean.value for name, values in self.by_metric(domain).items() if (mean := finite_mean(values))}

    def outcome_steps(self) -> np.ndarray:
        """When each outcome came about. A taxi that crashes at step 9 gives 9, however long the others drive on."""
        if self.agent_failures is None or self.agent_failure_steps is None:
            return self.steps
        return np.where(
            (self.agent_failures > 0) & (self.agent_failures == self.outcomes), self.agent_failure_steps, self.steps
        )

    def cut_report(self) -> str | None:
        if self.cut is None or not self.cut.any():
            return None
        count, total = int(self.cut.sum()), len(self.cut)
        which = f"{count:,} of {total:,} episodes {'was' if count == 1 else 'were'}" if total > 1 else "the episode was"
        return f"{which} cut after {counted(self.steps.max(), 'step')}, before the environment's own end"

    def metrics(self, domain: Domain) -> dict[str, float]:
        """What a run logs of its validation episodes."""
        if self.cut_report():  # without the count, so that Python shows the warning once
            warnings.warn(
                f"validation cuts episodes of {domain.name} after {self.steps.max():,} steps, before their own end",
                stacklevel=2,
            )
        metrics = {f"eval_{name}": mean for name, mean in self.means(domain).items()}
        if domain.scoring.minimizes_steps:
            metrics["eval_solved"] = float((self.outcomes == SUCCESS).mean())
        return metrics


def validation_measures(domain: Domain) -> dict[str, int]:
    """The `metrics` that rank checkpoints. The return breaks ties, as between two policies that solve nothing."""
    return {f"eval_{domain.scoring.score}": domain.scoring.sign, "eval_return": 1}


def evaluate(
    policy: Policy, domain: Domain, num_episodes: int, seed: int, device: torch.device = CPU, title: str = "Evaluating"
) -> Episodes:
    """`title` heads the progress that a long evaluation shows."""
    parts: list[Episodes] = []
    size = domain.traits.evaluation_batch_size if policy.takes_batches else 1
    with (
        closing(EvaluationProgress(title, num_episodes)) as progress,
        closing(batches(domain, num_episodes, seed, device, size)) as all_batches,
    ):
        for batch in all_batches:
            policy.reseed(seed, size * len(parts))
            parts.append(play_and_judge(policy, batch, domain, progress=progress))
    return Episodes.joined(parts)


def play_and_judge(
    policy: Policy,
    batch: BatchEnv,
    domain: Domain,
    on_frame: Callable[[Step], None] | None = None,
    progress: EvaluationProgress | None = None,
) -> Episodes:
    """`play`, with what the domain can add: its own metrics, which episodes deadlocked, and when one began to fail."""
    frames, diagnostics, limit = itertools.count(), domain.diagnostics(), domain.traits.step_limit
    when_window_opened = []
    failures, failure_steps = (batch.latest.ended.new_zeros(batch.num_envs, dtype=torch.int64) for _ in range(2))
    has_seen_nan = batch.latest.ended.new_zeros(())
    may_run_on = policy.plays_ended_worlds and domain.traits.is_simulated and not on_frame
    look_every = _STEPS_BETWEEN_LOOKS if may_run_on and not is_on_host(batch.latest.obs) else 1

    def note(step: Step) -> None:
        frame = next(frames)
        # Elsewhere a row of NaNs stands for an agent that has left.
        if domain.traits.is_simulated and step.obs.is_floating_point():
            has_seen_nan.logical_or_(step.obs.isnan().any())
            if (frame % look_every == 0 or frame == limit) and has_seen_nan:
                raise _not_finite("an observation is nan", frame)
        if diagnostics and frame + diagnostics.deadlock_window == limit:
            when_window_opened.append(diagnostics.work_left(step.obs))
        if diagnostics and (now := diagnostics.agent_failures(batch)) is not None:
            now = now.to(failures.device)
            failure_steps.masked_fill_(now != failures, frame)
            failures.copy_(now)
        if on_frame:
            on_frame(step)

    episodes = play(policy, batch, note, limit, progress, look_every)
    deadlocked = np.zeros(batch.num_envs, bool) if diagnostics and limit else None
    if diagnostics and when_window_opened:
        made_no_headway = (diagnostics.work_left(batch.latest.obs) >= when_window_opened[0]).cpu().numpy()
        timed_out = (episodes.steps == limit) & (episodes.outcomes == domain.scoring.failures["out_of_time"])
        deadlocked = made_no_headway & timed_out
    # Only a domain on the simulator has metrics. An evaluation's worlds do not restart, so each is as it ended.
    own_metrics = domain.scoring.measure(cast(Any, batch).worlds.numpy()) if domain.scoring.metrics else {}
    episodes = replace(episodes, agent_failures=failures.cpu().numpy(), agent_failure_steps=failure_steps.cpu().numpy())
    return replace(episodes, deadlocked=deadlocked, own_metrics=own_metrics)


def batches(
    domain: Domain, num_episodes: int, seed: int, device: torch.device = CPU, size: int | None = None
) -> Generator[BatchEnv, None, None]:
    size = size or domain.traits.evaluation_batch_size
    for first in range(0, num_episodes, size):
        episodes = range(first, min(first + size, num_episodes))
        with closing(domain.evaluation_batch(episodes, device, seed)) as batch:
            yield batch


@torch.no_grad()
def play(
    policy: Policy,
    batch: BatchEnv,
    on_frame: Callable[[Step], None] | None = None,
    step_limit: int | None = None,
    progress: EvaluationProgress | None = None,
    look_every: int = 1,
) -> Episodes:
    """Play one episode in each world. `on_frame` sees the start, and then every step.

    Every `look_every` steps, it drops the worlds that have ended.
    """
    obs = batch.reset()
    policy.reset()
    returns = torch.zeros(batch.num_envs, dtype=torch.float64, device=obs.device)
    steps = torch.zeros(batch.num_envs, dtype=torch.int64, device=obs.device)
    outcomes = torch.zeros_like(batch.latest.outcome)
    running = torch.arange(batch.num_envs, device=obs.device)
    goes_on = torch.ones_like(batch.latest.ended)
    actions: Tensor | None = None
    if on_frame:
        on_frame(batch.latest)
    if progress:
        progress.begin_batch(batch.num_envs)
    step_limit = step_limit or getattr(batch, "step_limit", None) or MAX_EPISODE_STEPS
    for number in range(1, step_limit + 1):
        with trusting(look_every > 1 and number > 1):  # the first step has shown that the policy fits these worlds
            chosen = policy.act(policy.view(batch.latest)[running]).to(obs.device)
        if chosen.is_floating_point() and chosen[batch.latest.alive[running]].isnan().any():
            raise _not_finite("an action is nan", number)
        actions = chosen if actions is None else actions.index_copy(0, running, chosen)
        step = batch.step(actions)
        if on_frame:
            on_frame(step)
        returns[running] += policy.earned(step.reward[running]).where(goes_on, 0)
        steps[running] += goes_on
        outcomes[running] = step.outcome[running]
        goes_on = goes_on & ~step.ended[running]
        if number % look_every and number < step_limit:
            continue
        if not math.isfinite(total := float(returns.sum())):
            raise _not_finite(f"the return is {total}", number)
        policy.keep(goes_on)
        running = running[goes_on]
        goes_on = goes_on.new_ones(len(running))
        if progress:
            progress.update(len(running), number, step_limit)
        if not len(running):
            break
    outcomes[running] = 0
    cut = np.isin(np.arange(batch.num_envs), running.cpu().numpy())
    return Episodes(returns.cpu().numpy(), steps.cpu().numpy(), outcomes.cpu().numpy(), cut=cut)


def _not_finite(what: str, step: int) -> InputError:
    return InputError(
        f"{what} at step {step:,} of an evaluation episode; look for NaN in the environment's observations and rewards"
    )
