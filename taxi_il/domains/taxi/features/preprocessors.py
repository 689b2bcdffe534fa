"""The taxi's kinds of features."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from taxi_il.core.domain import Features, FeatureSet
from taxi_il.core.preprocessors import OneHot, Preprocessor
from taxi_il.domains.taxi.features.dispatch import NUM_COLUMNS, NUM_STOPS, write_dispatch
from taxi_il.domains.taxi.features.fleet import fleet_layout, fleet_shape, write_fleet
from taxi_il.domains.taxi.features.grid import grid_shape, write_grid
from taxi_il.domains.taxi.features.pixels import Pixels
from taxi_il.domains.taxi.features.routes import RoutesLayout, write_routes
from taxi_il.domains.taxi.features.symbolic import Vocabulary, symbolic_shape, write_symbolic
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.sim.kernels import Kernel
from taxi_il.utils.errors import InputError


class KernelPreprocessor:
    def __init__(
        self, tables: TaskTables, kernel: Kernel, shape: tuple[int, ...], dtype: torch.dtype, *arguments: Any
    ) -> None:
        self.shape, self.dtype, self.layout = shape, dtype, arguments[-1] if arguments else None
        self._tables, self._kernel, self._arguments = tables, kernel, arguments

    def __call__(self, obs: Tensor) -> Tensor:
        shape = obs.shape[1], *self.shape
        return self._tables.compute(self._kernel, obs, *self._arguments, shape=shape, dtype=self.dtype)


class _FleetPreprocessor:
    dtype = torch.int16

    def __init__(self, domain: Any, device: torch.device) -> None:
        _warn_if_blind(domain, "fleet")
        self._tables = domain.tables(device)
        self.layout = fleet_layout(self._tables)
        self.shape: tuple[int, ...] = fleet_shape(self.layout)

    def __call__(self, obs: Tensor) -> Tensor:
        tables, shape = self._tables, (obs.shape[1], *self.shape)
        scratch = torch.empty(len(obs), tables.num_passengers, dtype=torch.int32, device=tables.device)
        return tables.compute(write_fleet, obs, tables.atlas, self.layout, scratch, shape=shape, dtype=self.dtype)


class _DispatchPreprocessor:
    dtype, layout = torch.int16, None
    shape: tuple[int, ...] = (1 + NUM_STOPS, NUM_COLUMNS)

    def __init__(self, domain: Any, device: torch.device) -> None:
        _warn_if_blind(domain, "dispatch")
        self._tables = domain.tables(device)

    def __call__(self, obs: Tensor) -> Tensor:
        tables, shape = self._tables, (obs.shape[1], *self.shape)
        scratch = torch.empty(*obs.shape[:2], tables.num_passengers + 1, dtype=torch.int64, device=tables.device)
        return tables.compute(write_dispatch, obs, tables.atlas, scratch, shape=shape, dtype=self.dtype)


class _FlatPreprocessor(OneHot):
    def __init__(self, tables: TaskTables, sizes: list[int], device: torch.device) -> None:
        super().__init__(sizes, device)
        self._tables = tables
        # These read the whole map's symbolic entries, which a view or an image does not give.
        if any(taxi.has_image or taxi.field_of_view is not None for taxi in tables.variants[0].taxis):
            self.from_observation = None

    def __call__(self, obs: Tensor) -> Tensor:
        return super().__call__(self._tables.state_rows(obs).to(obs.device))


def sees_the_fleet(task: Task) -> bool:
    taxis = [taxi for options in task.variants for taxi in options.taxis]
    return task.options.num_taxis == 1 or all(taxi.can_see_other_taxi_info for taxi in taxis)


def _warn_if_blind(domain: Any, features: str) -> None:
    if not sees_the_fleet(domain.task):
        warnings.warn(
            f"{features} features show each taxi the others, though {domain.name} lacks can_see_other_taxi_info",
            stacklevel=3,
        )


def _symbolic(domain: Any, device: torch.device) -> Preprocessor:
    options = _the_one_layout(domain, "symbolic")
    shape, words = symbolic_shape(options), Vocabulary.of(options)
    return KernelPreprocessor(domain.tables(device), write_symbolic, shape, torch.int32, words)


def _grid(domain: Any, device: torch.device) -> Preprocessor:
    variants = domain.task.variants
    if not domain.task.has_view or len(variants) == 1:
        _the_one_layout(domain, "grid")
    elif len({tuple(own.action_names(taxi)) for own in variants for taxi in range(own.num_taxis)}) > 1:
        raise InputError(f"grid features need the same actions for every taxi and variant of {domain.name}")
    shape = tuple(map(max, zip(*map(grid_shape, variants), strict=True)))
    return KernelPreprocessor(domain.tables(device, reads_views=True), write_grid, shape, torch.uint8)


def _routes(domain: Any, device: torch.device) -> Preprocessor:
    tables = domain.tables(device)
    layout = RoutesLayout.of(tables)
    return KernelPreprocessor(tables, write_routes, layout.shape, torch.int16, tables.atlas, layout)


def _flat(domain: Any, device: torch.device) -> Preprocessor:
    sizes = list(observation_fields(_the_one_layout(domain, "flat"), 0).values())
    return _FlatPreprocessor(domain.tables(device), sizes, device)


CROPPED_FEATURES = ("grid", "pixels")
"""Those that show nothing beyond a `field_of_view`."""


def _offer(name: str, make: Callable[[Any, torch.device], Preprocessor], **details: Any) -> tuple[str, Features]:
    """The features, with a warning wherever they show more than a task's view."""

    def preprocessor(domain: Any, device: torch.device) -> Preprocessor:
        if domain.task.has_view and name not in CROPPED_FEATURES:
            warnings.warn(
                f"{name} features see the whole map, whatever the field_of_view of {domain.name}; "
                f"{' and '.join(CROPPED_FEATURES)} features keep to it",
                stacklevel=2,
            )
        if domain.task.stored_with_idle_view:
            warnings.warn(
                f"{domain.name} was stored when field_of_view had no effect, so its network still sees the whole map",
                stacklevel=2,
            )
        return make(domain, device)

    return name, Features(preprocessor, **details)


FEATURES = FeatureSet(
    [
        _offer("symbolic", _symbolic),
        _offer("grid", _grid),
        _offer(
            "routes", _routes, note="routes features hand the network shortest paths; it learns the order of the stops."
        ),
        _offer("flat", _flat),
        _offer(
            "fleet",
            _FleetPreprocessor,
            note="fleet features hand the network shortest paths, and a shield steers the taxis past each other; "
            "it learns who serves whom, and in what order.",
            are_joint=True,
            instead_for_own_network="routes",
        ),
        _offer(
            "dispatch",
            _DispatchPreprocessor,
            note="dispatch features hand the network the clock and how soon each taxi could be where, and a one-step "
            "shield drives; it learns who serves whom, and where to wait.",
            are_joint=True,
            instead_for_own_network="routes",
        ),
        _offer("pixels", Pixels),
        _offer(
            "fuel",
            _routes,
            note="fuel features hand the network shortest paths, and it rates a station by the best stop after it; "
            "it learns the order of the stops, and what fuel is worth.",
            instead_for_own_network="routes",
        ),
    ]
)


def features_for(task: Task) -> FeatureSet:
    if task.options.demand:
        return FeatureSet({"dispatch": FEATURES["dispatch"]} | FEATURES)
    default = "pixels" if task.has_images else "grid" if task.has_view else FEATURES.default
    return FeatureSet({name: FEATURES[name] for name in (default, *FEATURES) if name != "dispatch"})


def _the_one_layout(domain: Any, features: str) -> Options:
    options = domain.task.variants[0]
    if len(domain.task.variants) > 1:
        raise InputError(f"{features} features learn one map and one set of options; {domain.name} needs routes")
    layouts = {
        (
            tuple(options.action_names(taxi)),
            tuple(observation_fields(options, taxi).values()) if features == "flat" else (),
        )
        for taxi in range(options.num_taxis)
    }
    if len(layouts) > 1:
        raise InputError(f"{features} features need taxis with the same actions and observations; use routes")
    return options
