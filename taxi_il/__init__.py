"""Taxi worlds, a compiled batch simulator, and the training loop and evaluation that all learners share."""

from typing import TYPE_CHECKING

from taxi_il.lazy import lazy_exports

if TYPE_CHECKING:
    from taxi_il.envs import multi_taxi_v0, single_taxi_v0
    from taxi_il.envs.domains import make_batch
    from taxi_il.errors import InputError
    from taxi_il.evaluation.episodes import eval_agent
    from taxi_il.features.preprocessors import map_preprocess
    from taxi_il.training.checkpoints import save_model
    from taxi_il.training.locations import checkpoint_dir
    from taxi_il.world import maps
    from taxi_il.world.events import Event
    from taxi_il.world.random_maps import random_map

__all__ = [
    "Event",
    "InputError",
    "checkpoint_dir",
    "eval_agent",
    "make_batch",
    "map_preprocess",
    "maps",
    "multi_taxi_v0",
    "random_map",
    "save_model",
    "single_taxi_v0",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Event": ".world.events",
        "InputError": ".errors",
        "checkpoint_dir": ".training.locations",
        "eval_agent": ".evaluation.episodes",
        "make_batch": ".envs.domains",
        "map_preprocess": ".features.preprocessors",
        "maps": ".world.maps",
        "multi_taxi_v0": ".envs.multi_taxi_v0",
        "random_map": ".world.random_maps",
        "save_model": ".training.checkpoints",
        "single_taxi_v0": ".envs.single_taxi_v0",
    },
)
