"""Fits a `CompiledDomain`'s short functions to the simulator's kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Records, Rules, World
from taxi_il.sim.stepping import Dynamics, Result
from taxi_il.sim.threads import WORLDS_PER_THREAD

Function = Callable[..., Any]

_SCRATCH_BYTES_AT_ONCE = 2**27


@cache
def whole_team_dynamics(
    start: Function, advance: Function, observe: Function, reveal: Function | None, masked: bool, per_player: bool
) -> Dynamics:
    """All players begin and end an episode together."""

    @compiled
    def advance_and_end(rules: Rules, world: World, actions: Array, out: Result) -> tuple[bool, int]:
        for player in range(rules.num_players):
            out.reward[player], out.shaped_reward[player] = 0, 0
        outcome = int(advance(rules, world, actions, out))
        terminated = outcome != 0
        truncated = not terminated and world.steps >= rules.step_limit
        for player in range(rules.num_players):
            out.terminated[player], out.truncated[player] = terminated, truncated
        return terminated or truncated, rules.outcome_at_limit if truncated else outcome

    @compiled
    def can_act(rules: Rules, world: World, player: int, row: Array) -> bool:
        has_action = not masked
        if masked:
            for entry in row[len(row) - rules.num_actions :]:
                has_action |= entry != 0
        return has_action

    @compiled
    def mark_acting(rules: Rules, world: World, rows: Array, acts: Array) -> None:
        for player in range(rules.num_players):
            acts[player] = can_act(rules, world, player, rows[player])

    return Dynamics(start, advance_and_end, observe, can_act if per_player else mark_acting, reveal, per_player)


class Reader:
    """A `Preprocessor` that calls the compiled `function(rules, row, out)` on every player's row.

    `out` starts as zeros of `shape`. With a `scratch` type, a zeroed record of it is a fourth argument. With
    `whole_world`, there is one call for each world, whose `row` and `out` have a first axis of players.
    """

    layout = None

    def __init__(
        self,
        rules: Records,
        function: Function,
        shape: tuple[int, ...],
        dtype: torch.dtype,
        scratch: np.dtype | None = None,
        whole_world: bool = False,
        from_observation: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.from_observation = from_observation
        self.shape, self.dtype, self._rules, self._scratch = shape, dtype, rules, scratch
        self._kernel, self._whole_world = _for_each_row(function, scratch is not None), whole_world

    def __call__(self, obs: Tensor) -> Tensor:
        device = self._rules.bytes.device
        results = torch.zeros(*obs.shape[:2], *self.shape, dtype=self.dtype, device=device)
        rows, out, share = obs.to(device).contiguous(), results, WORLDS_PER_THREAD
        if self._whole_world:  # all of a world's rows count as one
            rows, out, share = rows[:, None], out[:, None], max(1, share // obs.shape[1])
        if self._scratch is None:
            self._kernel(device, (len(rows), rows.shape[1]), self._rules, rows, out, worlds_per_thread=share)
        else:
            at_once = max(1, _SCRATCH_BYTES_AT_ONCE // self._scratch.itemsize)
            share = max(1, min(share, at_once // 16))  # a call that needs much memory is slow enough to share out
            for some, own in zip(*(whole.flatten(0, 1).split(at_once) for whole in (rows, out)), strict=True):
                scratch = Records((len(some),), self._scratch, device)
                self._kernel(device, len(some), self._rules, some, own, scratch, worlds_per_thread=share)
        return results.to(obs.device)


@cache
def _for_each_row(function: Function, has_scratch: bool) -> Kernel:
    @compiled
    def read_row(index: int, player: int, variants: Array, rows: Array, out: Array) -> None:
        seat = np.uint64(player)  # unsigned, which spares a check for an index from the end
        function(variants[0], rows[index, seat], out[index, seat])

    @compiled
    def read_with_scratch(index: int, variants: Array, rows: Array, out: Array, scratch: Array) -> None:
        function(variants[0], rows[index], out[index], scratch[index])

    read: Any = read_with_scratch if has_scratch else read_row
    read.__name__ = function.__name__
    return Kernel(read)
