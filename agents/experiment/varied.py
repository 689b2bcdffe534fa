"""`--partners varied`: flawed copies, other seeds and their early checkpoints. It needs no data."""

import copy
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import torch

from agents.agent import Agent
from agents.algorithms.learner import RolloutLearner
from agents.config import FinetuneConfig, PpoConfig
from agents.experiment.plan import Plan
from agents.experiment.presets import tuned_settings
from taxi_il.evaluation.partners import Partner
from taxi_il.training.checkpoints import policy_state
from taxi_il.training.cluster import Cluster
from taxi_il.training.seeds import Purpose, seed_for

log = logging.getLogger("taxi_il")

VARIED = "varied"
_START = "the starting policy"
_FLAWS, _FLAWS_OF_A_SEED = {"hesitation": 0.85, "slip": 0.5}, {"hesitation": 0.6, "slip": 0.25}
_SEEDS, _BUDGET_OF_A_SEED, _EARLY = 3, 0.2, 0.5
"""Each other seed trains for this part of the run's steps, and is also kept as it was after this part of its own."""


def varied_partners(networks: Mapping[str, Agent]) -> list[Partner]:
    """The other seeds, with their other habits, teach the most. The steady copy keeps it able to play with itself."""
    seeds = {name: agent for name, agent in networks.items() if name != _START}
    return [
        Partner("a copy", None, 0.2),
        Partner("a flawed copy", None, 0.07, **_FLAWS),
        *([Partner(_START, networks[_START], 0.13, **_FLAWS)] if _START in networks else []),
        *(Partner(name, agent, 0.6 / len(seeds), **_FLAWS_OF_A_SEED) for name, agent in seeds.items()),
    ]


def varied_networks(
    plan: Plan, learner: Agent, cluster: Cluster, build: Callable[[Plan], RolloutLearner]
) -> dict[str, dict[str, Any]]:
    """Trains the other seeds, from scratch and by self-play. `build` makes the learner of a plan."""
    config = plan.config
    networks = {_START: copy.deepcopy(policy_state(learner.model))} if isinstance(config, FinetuneConfig) else {}
    for number in range(1, _SEEDS + 1):
        own = _plan_of_seed(plan, number, cluster)
        iterations = -(-own.config.n_timesteps // (own.config.num_envs * own.config.horizon))
        if cluster.leads:
            log.info(f"Training partner {number} of {_SEEDS} by self-play, for {own.config.n_timesteps:,} steps.")
        other = build(own)
        with closing(other.env):
            for iteration in range(iterations):
                if iteration == int(iterations * _EARLY):
                    networks[f"seed {number}, early"] = copy.deepcopy(policy_state(other.model))
                torch.manual_seed(seed_for(Purpose.SAMPLING, own.config.seed, cluster.rank, iteration))
                other.iterate(iteration, iterations)
        networks[f"seed {number}"] = policy_state(other.model)
    return networks


def _plan_of_seed(plan: Plan, number: int, cluster: Cluster) -> Plan:
    """By the task's preset and its `as_partner` section, but with no larger a rollout or batch than the run's own."""
    config, own = plan.config, copy.copy(plan)
    asked = PpoConfig(
        **config.model_dump(include={"features", "backend", "action_noise", "workers"}),
        seed=seed_for(Purpose.PARTNERS, config.seed, number),
        n_timesteps=math.ceil(config.n_timesteps * _BUDGET_OF_A_SEED),
        sample=True,
    )
    tuned = asked.with_defaults(tuned_settings(plan.domain, asked, ["as_partner"]))
    sizes = {
        name: min(getattr(config, name), math.ceil(getattr(tuned, name) / cluster.size) * cluster.size)
        for name in ("num_envs", "horizon", "batch_size")
    }
    own.config = tuned.changed(**sizes)
    return own
