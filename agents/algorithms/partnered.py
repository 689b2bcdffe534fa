"""Worlds in which partners play all seats but one, so that PPO learns for that one alone."""

from typing import Any

import torch
from torch import Tensor

from agents.agent import Agent
from agents.algorithms.advantages import AdvantageEstimator
from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.evaluation.partners import Pool, Seating

_SEEDS = 2**62


class PartneredBatch:
    """A `BatchEnv` in which only the learner's seat is `alive`. Each episode draws that seat, and a partner.

    With `one_row`, the learner is shown a world of one agent. That spares its networks the other seats, and tells a
    team's critic which seat is its own. All chance comes from torch, which the training loop seeds at each iteration.
    """

    def __init__(self, env: BatchEnv, pool: Pool, learner: Agent, one_row: bool, seed: int) -> None:
        self.num_envs, self._env, self._pool, self._one_row, self._seed = env.num_envs, env, pool, one_row, seed
        inner = env.latest
        self._worlds = torch.arange(env.num_envs, device=inner.obs.device)
        self._players = [_Player(learner.mirror() if own is None else own, inner) for own in pool.policies]
        self._seating = self._drawn()
        self.latest = Step._make(self._shown(rows).clone() for rows in inner)
        self.latest.read_masks = inner.read_masks
        for name in ("shaped_reward", "state", "final_state"):
            if (rows := getattr(inner, name)) is not None:
                setattr(self.latest, name, self._shown(rows).clone())

    def reset(self) -> Tensor:
        self._env.reset()
        torch.manual_seed(self._seed)
        self._begin(torch.ones_like(self.latest.ended))
        self._show_worlds()
        return self.latest.obs

    def step(self, actions: Tensor) -> Step:
        pool, inner, latest = self._pool, self._env.latest, self.latest
        actions = actions.to(inner.obs.device).expand(*inner.alive.shape, *actions.shape[2:])
        theirs = actions.clone()
        other_seats = 1 - self._seating.seat if self._one_row and inner.alive.shape[1] == 2 else None
        for at, player in enumerate(self._players):
            if len(worlds := (self._seating.policy == at).nonzero()[:, 0]):
                theirs[worlds] = player.act(inner, worlds, other_seats)
        pool.check_shields()
        source: Any = torch
        step = self._env.step(pool.joint_actions(actions, theirs, inner.obs, self._seating, source))
        # A team has its rewards and its episode in common. Any other agent's are its own.
        is_learners = None if pool.domain.traits.shares_reward else pool.is_free(self._seating)
        for name in ("reward", "shaped_reward", "terminated", "truncated"):
            if (rows := getattr(step, name)) is not None:
                getattr(latest, name).copy_(self._shown(rows if is_learners is None else rows * is_learners))
        self._show(step, "final_obs", "final_state", "ended", "outcome")
        if step.ended.any():
            self._begin(step.ended)
        self._show_worlds()
        return latest

    def state_dict(self) -> dict[str, Any]:
        memories = {str(at): player.memory for at, player in enumerate(self._players)}
        return {"worlds": self._env.state_dict(), "seating": self._seating._asdict(), "memories": memories}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._env.load_state_dict(state["worlds"])
        is_same_pool = len(state["memories"]) == len(self._players)
        if is_same_pool and self._pool.domain.traits.is_simulated:  # any other environment has begun new episodes
            for name, rows in self._seating._asdict().items():
                rows.copy_(state["seating"][name])
            for at, player in enumerate(self._players):
                if player.memory is not None:
                    player.memory.copy_(state["memories"][str(at)])
        self._show_worlds()

    def close(self) -> None:
        self._env.close()

    def _drawn(self) -> Seating:
        turns = torch.randint_like(self._worlds, len(self._pool.seats))
        return self._pool.draw(turns, torch.rand(self.num_envs, 3, device=turns.device))

    def _begin(self, worlds: Tensor) -> None:
        self._seating = Seating._make(
            new.where(worlds, old) for new, old in zip(self._drawn(), self._seating, strict=True)
        )
        for player in self._players:
            player.forget(worlds)

    def _show_worlds(self) -> None:
        inner = self._env.latest
        self._show(inner, "obs", "state")
        self.latest.alive.copy_(self._shown(inner.alive & self._pool.is_free(self._seating)))

    def _show(self, step: Step, *names: str) -> None:
        for name in names:
            if (rows := getattr(step, name)) is not None:
                getattr(self.latest, name).copy_(self._shown(rows))

    def _shown(self, rows: Tensor) -> Tensor:
        return _rows_at(rows, self._worlds, self._seating.seat) if self._one_row and rows.dim() > 1 else rows


def _rows_at(rows: Tensor, worlds: Tensor, seats: Tensor) -> Tensor:
    """[worlds, 1, ...]"""
    return rows.flatten(0, 1).index_select(0, worlds * rows.shape[1] + seats)[:, None]


class _Player:
    """A policy that plays in a changing set of worlds, whose episodes begin at any time."""

    def __init__(self, policy: Policy, like: Step) -> None:
        self._policy = policy = policy.twin()
        self._functions = [policy.twin() for _ in like.obs] if isinstance(policy, FunctionPolicy) else []
        """One for each world, since a network that the function calls may have a memory."""
        self.memory: Tensor | None = None
        if isinstance(policy, Agent) and policy.has_memory:
            self.memory = torch.zeros(*like.alive.shape, policy.architecture.memory, device=policy.device)

    def act(self, step: Step, worlds: Tensor, seats: Tensor | None) -> Tensor:
        """With `seats`, only the action for that seat of each world counts, and a network needs only its row."""
        policy, seed = self._policy, int(torch.randint(_SEEDS, (), device="cpu"))
        if seats is not None and isinstance(policy, Agent) and not policy.has_memory:
            rows = _rows_at(step.obs, worlds, seats[worlds])
        else:
            rows = policy.view(step).index_select(0, worlds)
        if self._functions:
            actions = []
            for world, own in zip(worlds.tolist(), rows, strict=True):
                self._functions[world].reseed(seed, world)
                actions.append(self._functions[world].act(own[None]))
            return torch.cat(actions)
        policy.reseed(seed)
        if self.memory is None or not isinstance(policy, Agent):
            return policy.act(rows).to(worlds.device)
        remembered = worlds.to(self.memory.device)
        chosen, self.memory[remembered] = policy.act_from(self.memory[remembered], rows)
        return chosen

    def forget(self, worlds: Tensor) -> None:
        if self.memory is not None:
            self.memory[worlds.to(self.memory.device)] = 0
        for world in worlds.nonzero()[:, 0].tolist() if self._functions else ():
            self._functions[world].reset()


class OwnTurnsEstimator(AdvantageEstimator):
    """Where a team takes turns, the critic learns on the learner's alone. So advantages look past the partner's."""

    def forward(self, is_choice: Tensor | None = None) -> tuple[Tensor, Tensor]:
        is_valued = self._rollout.alive.clone()
        is_valued[-1] = True
        return super().forward(is_valued if is_choice is None else is_valued & is_choice)
