"""Short ways to play path-finding tasks."""

import gzip
import json
from functools import cache
from pathlib import Path

from taxi_il import mapf_v0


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
