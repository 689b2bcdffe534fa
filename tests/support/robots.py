"""Short ways to play path-finding tasks."""

import gzip
import json
from functools import cache
from pathlib import Path

from taxi_il import mapf_v0
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.utils.hardware import CPU


@cache
def recorded_episodes():
    path = Path(__file__).parents[1] / "data" / "mapf" / "traces.json.gz"
    return json.loads(gzip.decompress(path.read_bytes()))["episodes"]


def started(rows, agents, goals, **keys):
    env = mapf_v0.parallel_env(rows, len(agents), **keys)
    env.reset(seed=0, options={"start": {"agents": agents, "goals": goals}})
    return env


def play(env, *actions):
    """One step. Returns each robot's reward."""
    return list(env.step(dict(zip(env.agents, actions, strict=True)))[1].values())


def metrics_of(env):
    measured = env.domain.scoring.measure(env.world.simulator.worlds.numpy())
    return {name: values.item() for name, values in measured.items()}


def arranged(rows, agents, goals, **keys):
    """A task with this one start, and its first observations."""
    domain = Mapf("arranged", maps=["\n".join(rows)], start={"agents": agents, "goals": goals}, **keys)
    return domain, domain.evaluation_batch(range(1), CPU, seed=0).reset()


def crowd(generator="mazes", **keys):
    """A small task in which robots often meet."""
    return Mapf("crowd", **{"generator": generator, "size": 11, "num_maps": 32, "num_agents": 20} | keys)
