"""The one evaluation loop: a fixed set of episodes, each played to its end."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from taxi_il.batch import BatchEnv, Step
from taxi_il.domain import SUCCESS, Domain
from taxi_il.hardware import CPU
from taxi_il.policy import Policy

MAX_EPISODE_STEPS = 10_000
"""Where evaluation cuts an episode of an environment that has no limit of its own."""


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

    @classmethod
    def joined(cls, parts: list["Episodes"]) -> "Episodes":
        names = [name for name, column in vars(parts[0]).items() if column is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def charged_steps(self, domain: Domain) -> np.ndarray:
        """Where steps are the score, a failed episode counts as the limit, so that dying early does not look quick."""
        if not domain.scoring.minimizes_steps:
            return self.steps
        return np.where(self.outcomes == SUCCESS, self.steps, np.maximum(self.steps, domain.step_limit or 0))

    def metrics(self, domain: Domain) -> dict[str, float]:
        """What a run logs of its validation episodes."""
        metrics = {"eval_return": float(self.returns.mean()), "eval_steps": float(self.charged_steps(domain).mean())}
        if domain.scoring.minimizes_steps:
            metrics["eval_solved"] = float((self.outcomes == SUCCESS).mean())
        return metrics


def evaluate(policy: Policy, domain: Domain, num_episodes: int, seed: int, device: torch.device = CPU) -> Episodes:
    window = domain.deadlock_window()
    return Episodes.joined(
        [_play_and_judge(policy, batch, domain, window) for batch in batches(domain, num_episodes, seed, device)]
    )


def _play_and_judge(policy: Policy, batch: BatchEnv, domain: Domain, window: int | None) -> Episodes:
    if not (window and domain.step_limit):
        return play(policy, batch)
    frames, when_window_opened = itertools.count(), []

    def note(step: Step) -> None:
        if next(frames) + window == domain.step_limit:
            when_window_opened.append(domain.work_left(step.obs))

    episodes = play(policy, batch, note)
    deadlocked = np.zeros(batch.num_envs, bool)
    if when_window_opened:
        made_no_headway = (domain.work_left(batch.latest.obs) >= when_window_opened[0]).cpu().numpy()
        timed_out = (episodes.steps == domain.step_limit) & (
            episodes.outcomes == domain.scoring.failures["out_of_time"]
        )
        deadlocked = made_no_headway & timed_out
    return replace(episodes, deadlocked=deadlocked)


def batches(domain: Domain, num_episodes: int, seed: int, device: torch.device = CPU) -> Iterator[BatchEnv]:
    for first in range(0, num_episodes, domain.evaluation_batch_size):
        episodes = range(first, min(first + domain.evaluation_batch_size, num_episodes))
        with closing(domain.evaluation_batch(episodes, device, seed)) as batch:
            yield batch


@torch.no_grad()
def play(
    policy: Policy, batch: BatchEnv, on_frame: Callable[[Step], None] | None = None, step_limit: int | None = None
) -> Episodes:
    """Play one episode in each world. `on_frame` sees the start, and then every step."""
    obs = batch.reset()
    policy.reset()
    returns = torch.zeros(batch.num_envs, dtype=torch.float64, device=obs.device)
    steps = torch.zeros(batch.num_envs, dtype=torch.int64, device=obs.device)
    outcomes = torch.zeros_like(batch.latest.outcome)
    running = torch.arange(batch.num_envs, device=obs.device)
    actions: Tensor | None = None
    if on_frame:
        on_frame(batch.latest)
    for _ in range(step_limit or getattr(batch, "step_limit", None) or MAX_EPISODE_STEPS):
        chosen = policy.act(policy.view(batch.latest)[running]).to(obs.device)
        actions = chosen if actions is None else actions.index_copy(0, running, chosen)
        step = batch.step(actions)
        if on_frame:
            on_frame(step)
        returns[running] += policy.codec.total_reward(step.reward[running])
        steps[running] += 1
        outcomes[running] = step.outcome[running]
        goes_on = ~step.ended[running]
        running = running[goes_on]
        policy.keep(goes_on)
        if not len(running):
            break
    outcomes[running] = 0
    return Episodes(returns.cpu().numpy(), steps.cpu().numpy(), outcomes.cpu().numpy())
