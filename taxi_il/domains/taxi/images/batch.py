"""A batch whose observations are images."""

from typing import Any

from torch import Tensor

from taxi_il.batch import Step
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.hardware import check_memory


class ImageBatch:
    """A `BatchEnv` whose `obs` is uint8 [envs, taxis, height, width, 3]. The symbolic rows are its `state`."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self.num_envs, self.step_limit = simulator, simulator.num_envs, simulator.step_limit
        self.codec, self.device = simulator.codec, simulator.device
        self.num_agents, self.num_actions = simulator.num_agents, simulator.num_actions
        camera, symbolic = Camera(simulator.task), simulator.latest
        needed = 2 * self.num_envs * camera.bytes_per_world
        check_memory(needed, self.device, f"the images of {self.num_envs:,} worlds", "num_envs")
        images, final_images = camera.blank(self.num_envs), camera.blank(self.num_envs)
        self.latest = latest = symbolic._replace(obs=images, final_obs=final_images)
        latest.state, latest.final_state = symbolic.obs, symbolic.final_obs
        latest.read_masks = lambda _: symbolic.action_mask
        self._draw = camera.bind(symbolic.obs, images)
        self._draw_final = camera.bind(symbolic.final_obs, final_images, symbolic.ended)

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
