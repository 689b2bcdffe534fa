"""Episodes recorded from Overcooked-AI. tests/data/overcooked/README.md says where they come from."""

import gzip
import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from taxi_il import overcooked_v0

TRACES = Path(__file__).parents[1] / "data" / "overcooked" / "traces.json.gz"


@cache
def recorded_episodes():
    return json.loads(gzip.decompress(TRACES.read_bytes()))["episodes"]


def env_of(episode):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the kitchen's key|no soup can be served")
        return overcooked_v0.parallel_env(episode["layout"], horizon=episode["horizon"])


def nonzero_entries(obs):
    """As the traces hold an observation."""
    return sorted([plane, x, y, int(obs[x, y, plane])] for x, y, plane in np.argwhere(obs).tolist())
