"""Domains on a compiled batch simulator, and the training loop and evaluation that all learners share."""

from typing import TYPE_CHECKING

from taxi_il.domains import gym_ids
from taxi_il.utils.lazy import lazy_exports

if TYPE_CHECKING:
    from taxi_il import wrappers
    from taxi_il.core.scoring import Scoring
    from taxi_il.domains.balance_beam import balance_beam_v0
    from taxi_il.domains.cartpole import cartpole_v0
    from taxi_il.domains.compiled import CompiledDomain
    from taxi_il.domains.hanabi import hanabi_v0
    from taxi_il.domains.overcooked import overcooked_v0
    from taxi_il.domains.registry import make_batch, register_domain
    from taxi_il.domains.taxi.envs import multi_taxi_v0, single_taxi_v0
    from taxi_il.domains.taxi.world import maps
    from taxi_il.domains.taxi.world.enums import Action, FuelType, ObservationType
    from taxi_il.domains.taxi.world.events import Event
    from taxi_il.domains.taxi.world.random_maps import random_map
    from taxi_il.environments import make_env, make_vector_env
    from taxi_il.own_loop import eval_agent, map_preprocess
    from taxi_il.sim.kernels import compiled
    from taxi_il.sim.records import record
    from taxi_il.sim.streams import draw_below, draw_fraction
    from taxi_il.training.checkpoints import save_model
    from taxi_il.training.locations import checkpoint_dir
    from taxi_il.utils.errors import InputError

__all__ = [
    "Action",
    "CompiledDomain",
    "Event",
    "FuelType",
    "InputError",
    "ObservationType",
    "Scoring",
    "balance_beam_v0",
    "cartpole_v0",
    "checkpoint_dir",
    "compiled",
    "draw_below",
    "draw_fraction",
    "eval_agent",
    "hanabi_v0",
    "make_batch",
    "make_env",
    "make_vector_env",
    "map_preprocess",
    "maps",
    "multi_taxi_v0",
    "overcooked_v0",
    "random_map",
    "record",
    "register_domain",
    "save_model",
    "single_taxi_v0",
    "wrappers",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Action": ".domains.taxi.world.enums",
        "CompiledDomain": ".domains.compiled",
        "Event": ".domains.taxi.world.events",
        "FuelType": ".domains.taxi.world.enums",
        "InputError": ".utils.errors",
        "ObservationType": ".domains.taxi.world.enums",
        "Scoring": ".core.scoring",
        "balance_beam_v0": ".domains.balance_beam.balance_beam_v0",
        "cartpole_v0": ".domains.cartpole.cartpole_v0",
        "checkpoint_dir": ".training.locations",
        "compiled": ".sim.kernels",
        "draw_below": ".sim.streams",
        "draw_fraction": ".sim.streams",
        "eval_agent": ".own_loop",
        "hanabi_v0": ".domains.hanabi.hanabi_v0",
        "make_batch": ".domains.registry",
        "make_env": ".environments",
        "make_vector_env": ".environments",
        "map_preprocess": ".own_loop",
        "maps": ".domains.taxi.world.maps",
        "multi_taxi_v0": ".domains.taxi.envs.multi_taxi_v0",
        "overcooked_v0": ".domains.overcooked.overcooked_v0",
        "random_map": ".domains.taxi.world.random_maps",
        "record": ".sim.records",
        "register_domain": ".domains.registry",
        "save_model": ".training.checkpoints",
        "single_taxi_v0": ".domains.taxi.envs.single_taxi_v0",
        "wrappers": ".wrappers",
    },
)

gym_ids.register_ids(gym_ids.ONE_AGENT_TASKS)
