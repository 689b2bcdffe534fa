"""Builds the records and tables that kernels read from a task's options."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.domains.taxi.codec import TaxiCodec
from taxi_il.domains.taxi.sim import records
from taxi_il.domains.taxi.sim.records import NO_ACTION, NOBODY, NOWHERE, STATION_KINDS, UNLIMITED, Kind, capacity
from taxi_il.domains.taxi.world.events import Event
from taxi_il.domains.taxi.world.grid import MOVES
from taxi_il.domains.taxi.world.observations import can_die, observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import Kernel
from taxi_il.sim.records import Array, Record, Records, Rules
from taxi_il.utils.errors import InputError


class Atlas(NamedTuple):
    """What planners and `routes` know of each variant's map."""

    distances: Array
    """[variants, cells, cells]"""
    stations: Array
    """[variants, station kinds, most stations]: their cells, padded with `NOWHERE`."""
    mean_distances: Array


class TaskTables:
    """A task on a device. Variants are padded to the largest of each size."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self.variants = variants = task.variants
        self.device = device
        self.num_taxis = task.options.num_taxis
        self.num_passengers = max(options.num_passengers for options in variants)
        self.num_cells = max(len(options.domain_map.symbols) for options in variants)
        self.codec = TaxiCodec(task)
        self.num_actions, self.observation_size = self.codec.action_space.size, self.codec.observation_size
        self.room = room = capacity(self.num_taxis, 4), capacity(self.num_passengers, 8)
        self.world_dtype = records.world_dtype(*room)
        dtype = records.rules_dtype(*room, capacity(self.num_actions, 16), capacity(self.num_cells, 256))
        rules = np.zeros(len(variants), dtype)
        for variant, options in enumerate(variants):
            _fill_rules(rules.view(np.recarray)[variant], options, names_variant=len(variants) > 1)
        self.rules = Records.of(rules, device)

    @cached_property
    def atlas(self) -> Atlas:
        grids = [options.domain_map for options in self.variants]
        most_stations = max(int((grid.symbols == symbol).sum()) for grid in grids for symbol in STATION_KINDS)
        distances = np.full((len(grids), self.num_cells, self.num_cells), UNREACHABLE, np.int16)
        stations = np.full((len(grids), len(STATION_KINDS) + 1, max(most_stations, 1)), NOWHERE, np.int32)
        mean_distances = np.ones(len(grids), np.int32)
        for variant, grid in enumerate(grids):
            own = distances[variant, : len(grid.symbols), : len(grid.symbols)] = grid.distances()
            mean_distances[variant] = max(1, round(own[own < UNREACHABLE].mean()))
            for symbol, kind in STATION_KINDS.items():
                cells = np.flatnonzero(grid.symbols == symbol)
                stations[variant, kind, : len(cells)] = cells
        return Atlas(*(torch.from_numpy(table).to(self.device) for table in (distances, stations, mean_distances)))

    def state_rows(self, obs: Tensor) -> Tensor:
        """The symbolic rows, as kernels take them. A row that also holds an image may say that it lacks them."""
        size = self.observation_size
        if obs.dim() > 3:
            raise InputError("this reads the true state, not images; give it a batch's `latest.state`")
        if obs.shape[-1] > size and (obs[..., size] == 1).any():
            raise InputError(
                "this reads the true state, which an image does not hold; make it from the environment, "
                "as in BfsAgent(env) or load_agent(run, env=env), and give it that environment's latest observation"
            )
        return obs[..., :size].to(self.device, torch.int32).contiguous()

    def run(self, kernel: Kernel, obs: Tensor, *arguments: Any) -> None:
        """Run a kernel that reads observations: it takes the rules, scratch worlds, `obs` and `arguments`."""
        rows = self.state_rows(obs)
        kernel(self.device, len(rows), self.rules, self.spare_worlds(len(rows)), rows, *arguments)

    def spare_worlds(self, count: int) -> Records:
        return Records((count,), self.world_dtype, self.device)

    def compute(self, kernel: Kernel, obs: Tensor, *arguments: Any, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """[envs, *shape], on the device of `obs`: what `run` writes into a last argument that starts as zeros."""
        out = torch.zeros(len(obs), *shape, dtype=dtype, device=self.device)
        self.run(kernel, obs, *arguments, out)
        return out.to(obs.device)


def _fill(record: Record, source: object, **derived: object) -> None:
    """Set the `derived` fields, and each other scalar field from the option of its name."""
    scalars = [name for name in record.dtype.names if not record.dtype[name].shape and name not in derived]
    for name, value in ({name: getattr(source, name) for name in scalars} | derived).items():
        record[name] = UNLIMITED if value is None else value


def _fill_rules(rules: Rules, options: Options, names_variant: bool) -> None:
    grid = options.domain_map
    _fill(
        rules,
        options,
        height=grid.height,
        width=grid.width,
        num_free_cells=len(grid.free_cells),
        has_pickup_order=bool(options.pickup_order),
        has_dropoff_order=bool(options.dropoff_order),
        has_collisions=any(taxi.can_collide for taxi in options.taxis),
        taxis_are_alike=False,
        names_variant=names_variant,
        has_demand=bool(options.demand),
    )
    for taxi in range(options.num_taxis):
        _fill_taxi(rules, options, taxi)
    rules.taxis_are_alike = (rules.taxis[: options.num_taxis] == rules.taxis[0]).all()
    for name, order in (("pickup", options.pickup_order), ("dropoff", options.dropoff_order)):
        rules.ranks[name][list(order)] = range(1, len(order) + 1)
    cells = rules.cells[: len(grid.symbols)]
    cells["row"], cells["col"] = np.divmod(np.arange(len(cells)), grid.width)
    cells["station_kind"] = [STATION_KINDS.get(symbol, 0) for symbol in grid.symbols]
    cells["neighbours"] = grid.neighbours
    rules.free_cells[: len(grid.free_cells)] = grid.free_cells


def _fill_taxi(rules: Rules, options: Options, taxi: int) -> None:
    own, names = options.taxis[taxi], options.action_names(taxi)
    verbs = [name.rstrip("0123456789") for name in names]
    first_actions = {
        f"{verb}_action": verbs.index(verb) if verb in verbs else NO_ACTION
        for verb in ("pickup", "dropoff", "standby", "engine_on", "refuel")
    }
    rewards = options.rewards(taxi)
    if options.intermediate_dropoff_reward_by_distance:
        rewards[Event.INTERMEDIATE_DROPOFF] = 0.0
    _fill(
        rules.taxis[taxi],
        own,
        max_capacity=None if options.pickup_only else own.max_capacity,
        station_kind=STATION_KINDS[own.fuel_type],
        num_actions=len(names),
        entries_for_taxis=sum(not name.startswith("passenger") for name in observation_fields(options, taxi)),
        engine_off_on_empty_tank=own.engine_off_on_empty_tank and own.has_engine_control,
        can_die=can_die(own),
        is_stochastic=bool(own.stochastic_actions),
        rewards=[0.0, *rewards.values()],
        **first_actions,
    )
    for action, (name, verb) in enumerate(zip(names, verbs, strict=True)):
        kind = Kind.MOVE if verb in MOVES else Kind[verb.upper()]
        rules.actions[taxi, action] = (kind, int(name.removeprefix(verb) or NOBODY))
        for performed, chance in own.stochastic_actions.get(name, {name: 1.0}).items():
            rules.chances[taxi, action, names.index(performed)] = chance
