"""A batch whose observations are images, or views."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.domains.taxi.features.view import write_views
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.utils.hardware import check_memory


class ObservedBatch:
    """A `BatchEnv` that shows what the taxis see. The symbolic rows, with the whole map, are its `state`.

    With a `camera`, `obs` is uint8 [envs, taxis, height, width, 3]. Without one, it is the taxis' views.
    """

    def __init__(self, simulator: Simulator, camera: Camera | None) -> None:
        self._simulator, self.num_envs, self.step_limit = simulator, simulator.num_envs, simulator.step_limit
        self.codec, self.device = simulator.codec, simulator.device
        self.num_agents, self.num_actions = simulator.num_agents, simulator.num_actions
        symbolic = simulator.latest
        seen_bytes = camera.bytes_per_world if camera else symbolic.obs[0].numel() * torch.int64.itemsize
        needed = self.num_envs * (2 * seen_bytes + (simulator.task.world_dtype.itemsize * 2 if camera else 0))
        check_memory(needed, self.device, f"the observations of {self.num_envs:,} worlds", "num_envs")
        obs, self._draw = self._bind(camera, symbolic.obs)
        final_obs, self._draw_final = self._bind(camera, symbolic.final_obs, symbolic.ended)
        self.latest = latest = symbolic._replace(obs=obs, final_obs=final_obs)
        latest.state, latest.final_state = symbolic.obs, symbolic.final_obs
        latest.read_masks = lambda _: symbolic.action_mask

    def reset(self) -> Tensor:
        self._simulator.reset()
        self._draw()
        return self.latest.obs

    def step(self, actions: Tensor) -> Step:
        self._simulator.step(actions)
        self._draw()
        self._draw_final()
        return self.latest

    def state_dict(self) -> dict[str, Any]:
        return self._simulator.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._simulator.load_state_dict(state)
        self._draw()

    def close(self) -> None:
        self._simulator.close()

    def _bind(
        self, camera: Camera | None, rows: Tensor, is_wanted: Tensor | None = None
    ) -> tuple[Tensor, Callable[[], None]]:
        """Room for the observations, and the call that fills it from `rows`."""
        if camera:
            images = camera.blank(self.num_envs)
            return images, camera.bind(rows, images, is_wanted)
        views = torch.zeros_like(rows, dtype=torch.int64)
        return views, write_views.bind(self.device, self.num_envs, self._simulator.task.rules, rows, views)
