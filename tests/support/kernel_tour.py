"""Runs every kernel that a GPU runs, and replays traces, on whichever device it is given."""

import gzip
import json
from pathlib import Path

import torch

from agents.agent import Agent
from agents.networks.actor_critic import Architecture
from agents.registry import network_for
from experts.registry import baseline_of, make_expert
from taxi_il.core.domain import FeatureSet
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.registry import DOMAINS, load_domain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.view import views_of
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.world.events import events_in
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import Task

TRACES = sorted((Path(__file__).parents[1] / "data" / "traces").glob("*.json.gz"))
EXAMPLE = Path(__file__).parents[2] / "examples" / "courier.py"
BUSY_WORLD = {
    "domain_map": "SMALL_FUEL_MAP",
    "num_taxis": 2,
    "num_passengers": 3,
    "max_fuel": 9,
    "max_capacity": 2,
    "can_collide": True,
    "can_see_other_taxi_info": True,
    "dropoff_order": [2, 0],
    "stochastic_actions": {"north": {"north": 0.5, "east": 0.5}},
    "step_limit": 5,
}
BUSY_KITCHEN = {"horizon": 6, "random_start_positions": True, "random_start_items": 0.6, "action_noise": 0.2}

BUSY_FLEET = {"generator": "random", "size": 5, "density": 0.3, "num_maps": 4, "num_agents": 4, "step_limit": 6}


def contract_domains():
    """A task of every registered domain, and of the example, by kind. Three are made to use many rules in few steps."""
    load_domain(EXAMPLE)
    domains = {kind: load_domain(next(iter(domain.tasks))) for kind, domain in DOMAINS.items()}
    kitchen = Overcooked("busy", **Overcooked.tasks["bonus_order_test"], **BUSY_KITCHEN)
    taxis = TaxiDomain(Task("busy", Options.from_keywords(BUSY_WORLD)))
    return domains | {"taxi": taxis, "overcooked": kitchen, "mapf": Mapf("busy", **BUSY_FLEET)}


def rush_hour():
    """Requests outnumber the slots within a few steps."""
    demand = {"rate": 1.5, "hubs": [[0, 0]], "hub_radius": 1}
    options = {"domain_map": "SMALL_FUEL_MAP", "num_taxis": 2, "num_passengers": 3, "can_collide": True}
    domain = TaxiDomain(Task("rush", Options.from_keywords(options | {"demand": demand, "step_limit": 5})))
    domain.features = FeatureSet(dispatch=domain.features["dispatch"])  # the others' kernels are those of any taxi task
    return domain


def has_device_expert(domain):
    """The planners for kitchens and for path finding search on the CPU alone."""
    return bool(baseline_of(domain)) and not isinstance(domain, Overcooked | Mapf)


def tour(domain, device, num_envs=4, steps=8):
    """Every kernel's output along random play from seed 0."""
    batch, policy = domain.training_batch(num_envs, device, seed=0), RandomPolicy(domain.codec)
    preprocessors = [domain.features[features].preprocessor(domain, device) for features in domain.features]
    expert = make_expert(domain, baseline_of(domain), device) if has_device_expert(domain) else None
    shielded = [
        Agent(domain, Architecture(features=name, shield_horizon=horizon), device)
        for name in domain.features
        for horizon in ((0, 4) if name == "fleet" else (0,))
        if network_for(domain, name).shield
    ]
    obs, outputs = batch.reset(), []
    for _ in range(steps):
        readings = [read(obs) for read in (domain.potential, *preprocessors)]
        readings.append(expert and expert.best_actions(expert.view(batch.latest)))
        readings += [agent.actions_for(obs, agent.preprocess(obs), batch.latest.alive * 0) for agent in shielded]
        readings.append(domain.pooled_advantages(obs[None], batch.latest.alive[None].float()))
        readings.append(diagnostics.work_left(obs) if (diagnostics := domain.diagnostics()) else None)
        step = batch.step(policy.act(obs))
        tensors = (*readings, *step, step.shaped_reward, step.state, step.final_state)
        outputs += [tensor.cpu().clone() for tensor in tensors if tensor is not None]
    return outputs


def tour_of_a_view(device, steps=6):
    """A batch of cropped images and its `grid` features, along random play from seed 0."""
    options = Options.from_keywords(BUSY_WORLD | {"observation_type": "image", "field_of_view": 1})
    domain = TaxiDomain(Task("busy", options))
    batch, policy = domain.observed_batch(2, device, seed=0), RandomPolicy(domain.codec)
    planes, obs, outputs = domain.features["grid"].preprocessor(domain, device), batch.reset(), []
    for _ in range(steps):
        step = batch.step(policy.act(obs))
        views = views_of(domain.tables(device), step.state)
        outputs += [tensor.cpu().clone() for tensor in (step.obs, step.final_obs, views, planes(views))]
    return outputs


def replay(path, device, num_episodes=None):
    """Check a trace's episodes, side by side in one batch. Returns how many steps were checked."""
    trace = json.loads(gzip.decompress(path.read_bytes()))
    options = Options.from_keywords(trace["options"] | {"stochastic_actions": None})
    episodes = trace["episodes"][:num_episodes]
    starts = [Start(**episode["start"]) for episode in episodes]
    batch = Simulator(TaxiDomain(Task("trace", options)).tables(device), len(starts), starts=starts, restarts=False)
    batch.reset()
    checked = 0
    for time in range(max(len(episode["steps"]) for episode in episodes)):
        recorded = {
            world: episode["steps"][time] for world, episode in enumerate(episodes) if time < len(episode["steps"])
        }
        actions = [
            [recorded.get(world, {}).get("performed", {}).get(agent, 0) for agent in options.agents]
            for world in range(len(starts))
        ]
        step = batch.step(torch.tensor(actions))
        obs, reward, terminated = step.obs.tolist(), step.reward.tolist(), step.terminated.tolist()
        events = batch.worlds.numpy()["taxis"]["events"].tolist()
        for world, expected in recorded.items():
            for agent, seen in expected["obs"].items():
                taxi = options.agents.index(agent)
                assert obs[world][taxi][: len(seen)] == seen
                assert reward[world][taxi] == expected["reward"][agent]
                assert terminated[world][taxi] == expected["terminated"][agent]
                assert [event.name for event in events_in(events[world][taxi])] == expected["events"][agent]
            checked += 1
    return checked
