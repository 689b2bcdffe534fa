"""Multi-agent path finding as a domain."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from PIL import Image
from torch import Tensor

from taxi_il.core.batch import BatchEnv
from taxi_il.core.domain import Features, FeatureSet
from taxi_il.core.parts import Recording
from taxi_il.core.transfer import Transfer
from taxi_il.domains.compiled import CompiledDomain, CompiledTransfer
from taxi_il.domains.mapf import metrics, rules
from taxi_il.domains.mapf.drawing import FleetRecording, fleet_picture, fleet_text
from taxi_il.domains.mapf.environment import FleetEnv
from taxi_il.domains.mapf.features import NOTE, LocalFeatures
from taxi_il.domains.mapf.floors import Floors
from taxi_il.domains.mapf.generators import generated
from taxi_il.domains.mapf.maps import MOVING_AI_SUFFIX, SET_SUFFIXES, with_files_read
from taxi_il.domains.mapf.roads import Roads
from taxi_il.domains.mapf.settings import MAX_MAPS, FleetSettings
from taxi_il.domains.mapf.shaping import ShapedSimulator, pooled
from taxi_il.domains.mapf.tables import tables, world_fields
from taxi_il.grid.distances import MAX_TABLE_BYTES
from taxi_il.grid.moving_ai import MAX_SIDE
from taxi_il.sim.kernels import kernel_device
from taxi_il.sim.records import Record
from taxi_il.sim.simulator import BatchSimulator
from taxi_il.utils.errors import parse_toml, read_text, validating

_LIFELONG = {
    "random64": {"generator": "random", "num_agents": 64},
    "mazes64": {"generator": "mazes", "num_agents": 64},
    "warehouse192": {"generator": "warehouse", "num_agents": 192},
}
_ONE_SHOT = {f"{name}_once": keys | {"on_target": "nothing", "step_limit": 128} for name, keys in _LIFELONG.items()}
_HIGHEST = [*[MAX_SIDE - 1] * 4, rules.MOST, rules.MOST, MAX_MAPS - 1, rules.MOST, *[rules.ROBOT] * rules.SIDE**2]
_ROBOTS_AT_ONCE, _ROBOTS_IN_A_TEST = 8192, 4096


class Mapf(CompiledDomain):
    class Settings(FleetSettings):
        pass

    kind = "mapf"
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = _LIFELONG | _ONE_SHOT
    file_suffixes, other_keys = (MOVING_AI_SUFFIX, *SET_SUFFIXES), ("map", "map_name", "scenario")
    features = FeatureSet(local=Features(LocalFeatures, NOTE), **CompiledDomain.features)
    start, advance, observe = rules.start, rules.advance, rules.observe
    observation_space = spaces.Box(0, np.array(_HIGHEST), dtype=np.int16)
    num_actions, player_name = 5, "agent"
    action_names = ("wait", "up", "down", "left", "right")
    observes_per_player = shapes_rewards = True
    steps_per_second = FleetRecording.steps_per_second

    def setup(self) -> None:
        own: FleetSettings = self.settings
        maps = own.maps or generated(own.generator, own.maps_to_generate, own.size, own.density, own.map_seed or 0)
        self.floors, self.num_players = Floors(maps), own.num_agents
        held_out = 0 if own.maps or len(maps) == 1 else max(len(maps) // 4, 1)
        self._training_maps, self._evaluation_maps = len(maps) - held_out, np.arange(len(maps))[-held_out:]
        if own.start:
            with validating("start"):
                goals = self.floors.cells_of(own.start, own.num_agents, own.is_lifelong)[1]
                if max(map(len, goals)) > 1:
                    raise ValueError("a task gives each robot its first goal alone; reset() takes a list of them")
        else:
            self.floors.check_room(own.num_agents, own.is_lifelong)
        self.world = world_fields(self.floors, own)
        self.has_one_start, self.has_chance = bool(own.start), own.is_lifelong
        self.scoring = metrics.LIFELONG if own.is_lifelong else metrics.one_shot(self.floors, own.num_agents)
        self.test_episodes = min(max(_ROBOTS_IN_A_TEST // own.num_agents, len(own.maps), 2), MAX_MAPS)
        tables_at_once = MAX_TABLE_BYTES // (4 * self.floors.num_cells)
        self.evaluation_batch_size = min(max(min(_ROBOTS_AT_ONCE, tables_at_once) // own.num_agents, 1), 256)
        self._roads: dict[torch.device, Roads] = {}

    def tables(self) -> Mapping[str, Any]:
        return tables(self.floors, self.settings, self._training_maps)

    def setting_fields(self) -> dict[str, Any]:
        """`tables` holds all that the kernels read, whichever keys a task gives."""
        return {}

    def arrange(self, world: Record, options: Mapping[str, Any]) -> None:
        world.keeps_map, world.is_arranged = False, options.get("start") is not None

    def roads(self, device: torch.device) -> Roads:
        """For a learner on `device`. Features, the shield and the experts share them, and so their distances."""
        if (device := kernel_device(device)) not in self._roads:
            self._roads[device] = Roads(self.floors, self.settings, device)
        return self._roads[device]

    def pooled_advantages(self, obs: Tensor, advantages: Tensor) -> Tensor:
        return pooled(self.floors, obs, advantages)

    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv:
        device = self._trusted(device, num_envs)
        return ShapedSimulator(self.roads(device), self.simulated(device), num_envs, seed, first_world)

    def observed_batch(self, num_envs: int, device: torch.device, seed: int) -> BatchEnv:
        """Without the shaped reward, which would take several times as long as the step."""
        device = self._trusted(device, num_envs)
        return BatchSimulator(self.simulated(device)._replace(has_shaped_reward=False), num_envs, seed)

    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        """It plays the maps in turn: all of a task's own, or the quarter of a generator's that training never sees."""
        batch: Any = super().evaluation_batch(episodes, device, seed)
        worlds = batch.worlds.numpy()
        worlds["map"], worlds["keeps_map"] = self._evaluation_maps.take(episodes, mode="wrap"), True
        batch.worlds.store(worlds)
        return batch

    def environment(self, render_mode: str | None = None) -> FleetEnv:
        return FleetEnv(self, render_mode)

    @property
    def transfer(self) -> Transfer:
        return _FleetTransfer(self)

    def recording(self, mode: str) -> Recording:
        return FleetRecording(self)

    def draw_text(self, world: Record) -> str:
        return fleet_text(*self._map_and_places(world))

    def draw_picture(self, world: Record) -> Image.Image:
        return fleet_picture(*self._map_and_places(world))

    def draw_for_player(self, world: Record, player: int) -> Image.Image:
        return fleet_picture(*self._map_and_places(world), own=player)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """A task file, or a map by itself."""
        text = None if path.suffix.lower() in cls.file_suffixes else read_text(path)
        with validating(path):
            keys = {"map": Path(path.name)} if text is None else parse_toml(text)
            return cls.from_definition(path.stem, with_files_read(keys, path.parent))

    def __getstate__(self) -> dict[str, Any]:
        """A copy finds its own distances, of which there may be gigabytes."""
        return vars(self) | {"_roads": {}}

    def _map_and_places(self, world: Record) -> tuple[np.ndarray, np.ndarray]:
        robots = world["robots"][: self.num_players]
        return self.floors.symbols[world["map"]], np.hstack([self.floors.places(robots[at]) for at in ("cell", "goal")])


class _FleetTransfer(CompiledTransfer):
    not_rules = ("domain", *(FleetSettings.model_fields.keys() - {"on_target", "guidance"}))
