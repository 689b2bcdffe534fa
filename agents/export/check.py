"""Plays episodes, and holds a file to the policy at each of their steps."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from agents.agent import Agent
from agents.export.actions import ACTION
from agents.export.graph import CHOICE, LOG_PROBS, MEMORY, NEXT_MEMORY, NOISE, choose, decide
from agents.export.inputs import Inputs
from agents.export.nesting import named_leaves
from agents.networks.distributions import Categorical
from taxi_il.core.batch import Step
from taxi_il.core.policy import RandomPolicy
from taxi_il.envs.external.actions import VectorActionSpace
from taxi_il.evaluation.episodes import batches, play
from taxi_il.utils.errors import InputError

Arrays = dict[str, np.ndarray]

MAX_STEPS = 1000
_TOLERANCE = 1e-3
"""Two libraries round differently, and scores reach 10,000, where float32 has steps of this size."""
_BOX_TOLERANCE = 1e-4
_MAX_NOISE = 3
"""Further out, the last bit of `erf` would decide a sample."""


@dataclass
class Agreement:
    episodes: int = 0
    actions: int = 0
    ties: int = 0
    """Actions that differed, between options that the policy scores alike but for rounding."""


class Check:
    def __init__(self, agent: Agent, inputs: Inputs, seed: int) -> None:
        self._agent, self._inputs, self._seed = agent, inputs, seed
        self._random = torch.Generator().manual_seed(seed)

    def example(self) -> Arrays:
        """Inputs for two samples. The exporter would take a batch of one for a constant."""
        with closing(self._agent.domain.evaluation_batch(range(1), self._agent.device, self._seed)) as batch:
            obs = batch.reset()
            arrays = self._arrays(obs, batch.latest.alive, self._first_memory(obs), self._noise(obs))
        return {name: array[[0, 0]] for name, array in arrays.items()}

    def run(self, file: Callable[[Arrays], Arrays], num_episodes: int) -> Agreement:
        """Raises at the first disagreement. Random play follows the policy's own, which may see few kinds of state."""
        agent, agreement = self._agent, Agreement(2 * num_episodes)
        limit = min(agent.domain.traits.step_limit or MAX_STEPS, MAX_STEPS)
        memory, running = None, torch.zeros(0, dtype=torch.bool)

        def on_frame(step: Step) -> None:
            nonlocal memory, running
            if len(running):
                running = running & ~step.ended
            else:
                memory, running = self._first_memory(step.obs), torch.ones_like(step.ended)
            if (acting := step.alive & running[:, None]).any():
                memory = self._compare(file, step.obs, acting, memory, agreement)

        for player in (agent, RandomPolicy(agent.codec, self._seed)):
            for batch in batches(agent.domain, num_episodes, self._seed):
                running = running[:0]
                play(player, batch, on_frame, limit)
        return agreement

    def _compare(
        self, file: Callable[[Arrays], Arrays], obs: Tensor, acting: Tensor, memory: Tensor | None, tally: Agreement
    ) -> Tensor | None:
        """Both are given the policy's memory, so that rounding does not add up. Returns its next one."""
        agent, inputs, noise = self._agent, self._inputs, self._noise(obs)
        arrays = self._arrays(obs, acting, memory, noise)
        # One sample goes alone, since a traced graph may work at some batch sizes only.
        sizes = [slice(1), slice(1, None)] if len(inputs.samples(acting, acting)) > 1 else [slice(1)]
        parts = [file({name: array[some] for name, array in arrays.items()}) for some in sizes]
        got = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if inputs.is_joint:
            got = {name: array[inputs.samples(acting, acting).numpy()] for name, array in got.items()}

        distribution, after = decide(agent, agent.preprocess(obs), agent.masks(obs), memory)
        chosen = choose(distribution, noise)[acting]
        if isinstance(distribution, Categorical):
            picked = torch.from_numpy(got[CHOICE] if agent.shield else agent.codec.from_env(got[ACTION]))
            log_probs, own_noise = distribution.log_probs[acting], None if noise is None else noise[acting][:, None]
            head_start = _TOLERANCE * (torch.arange(log_probs.shape[-1]) == picked[:, None])
            _require(choose(Categorical((log_probs + head_start)[:, None]), own_noise)[:, 0] == picked, "action")
            _require(abs(np.exp(got[LOG_PROBS]) - log_probs.exp().numpy()) <= _TOLERANCE, "action probabilities")
            tally.ties += int((picked != chosen).sum())
        else:
            self._compare_rows(got, chosen.numpy())
        tally.actions += len(chosen)
        if memory is None or after is None:
            return None
        _require(abs(got[NEXT_MEMORY] - after[acting].numpy()) <= _TOLERANCE, "memory")
        return torch.where(acting[..., None], after, memory)

    def _compare_rows(self, got: Arrays, rows: np.ndarray) -> None:
        """Each action must lie between those of a row that is a little lower, and one that is a little higher."""
        codec, slack = self._agent.codec, _BOX_TOLERANCE * abs(rows)
        assert isinstance(codec.action_space, VectorActionSpace)
        slack[:, list(codec.action_space.box_columns)] += _BOX_TOLERANCE * np.array(codec.action_space.scales)
        lows, highs = ([named_leaves(ACTION, codec.to_env(row)) for row in own] for own in (rows - slack, rows + slack))
        for name in lows[0]:
            low, high = (np.stack([action[name] for action in own]) for own in (lows, highs))
            _require((low <= got[name]) & (got[name] <= high), "action")

    def _arrays(self, obs: Tensor, acting: Tensor, memory: Tensor | None, noise: Tensor | None) -> Arrays:
        others = {name: own for name, own in ((MEMORY, memory), (NOISE, noise)) if own is not None}
        inputs = self._inputs
        return inputs.arrays(obs, acting) | {name: inputs.samples(own, acting).numpy() for name, own in others.items()}

    def _first_memory(self, obs: Tensor) -> Tensor | None:
        return torch.zeros(*obs.shape[:2], self._agent.architecture.memory) if self._agent.has_memory else None

    def _noise(self, obs: Tensor) -> Tensor | None:
        agent = self._agent
        size = agent.shield.num_choices if agent.shield else agent.codec.action_space.size
        shape = *obs.shape[:2], size
        return torch.randn(shape, generator=self._random).clamp(-_MAX_NOISE, _MAX_NOISE) if agent.sample else None


def _require(agrees: np.ndarray | Tensor, what: str) -> None:
    if not agrees.all():
        raise InputError(f"the exported network and the policy disagree on the {what} in a fresh episode")
