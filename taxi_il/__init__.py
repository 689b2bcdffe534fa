"""Domains on a compiled batch simulator, and the training loop and evaluation that all learners share."""

from typing import TYPE_CHECKING

from taxi_il.domains import gym_ids
from taxi_il.utils.lazy import lazy_exports

if TYPE_CHECKING:
    from taxi_il import wrappers as wrappers
    from taxi_il.core.scoring import Metric as Metric
    from taxi_il.core.scoring import Scoring as Scoring
    from taxi_il.domains.balance_beam import balance_beam_v0 as balance_beam_v0
    from taxi_il.domains.cartpole import cartpole_v0 as cartpole_v0
    from taxi_il.domains.compiled import CompiledDomain as CompiledDomain
    from taxi_il.domains.hanabi import hanabi_v0 as hanabi_v0
    from taxi_il.domains.mapf import mapf_v0 as mapf_v0
    from taxi_il.domains.overcooked import overcooked_v0 as overcooked_v0
    from taxi_il.domains.registry import make_batch as make_batch
    from taxi_il.domains.registry import register_domain as register_domain
    from taxi_il.domains.taxi.envs import multi_taxi_v0 as multi_taxi_v0
    from taxi_il.domains.taxi.envs import single_taxi_v0 as single_taxi_v0
    from taxi_il.domains.taxi.world import maps as maps
    from taxi_il.domains.taxi.world.enums import Action as Action
    from taxi_il.domains.taxi.world.enums import FuelType as FuelType
    from taxi_il.domains.taxi.world.enums import ObservationType as ObservationType
    from taxi_il.domains.taxi.world.events import Event as Event
    from taxi_il.domains.taxi.world.random_maps import random_map as random_map
    from taxi_il.environments import make_env as make_env
    from taxi_il.environments import make_vector_env as make_vector_env
    from taxi_il.own_loop import eval_agent as eval_agent
    from taxi_il.own_loop import map_preprocess as map_preprocess
    from taxi_il.sim.kernels import compiled as compiled
    from taxi_il.sim.records import record as record
    from taxi_il.sim.streams import draw_below as draw_below
    from taxi_il.sim.streams import draw_fraction as draw_fraction
    from taxi_il.training.checkpoints import save_model as save_model
    from taxi_il.training.locations import checkpoint_dir as checkpoint_dir
    from taxi_il.utils.errors import InputError as InputError

__getattr__, __all__ = lazy_exports(__name__, __file__)

gym_ids.register_ids(gym_ids.ONE_AGENT_TASKS)
