"""Passengers who keep arriving: the rules, the score, and what nobody may see in advance."""

import numpy as np
import pytest
import torch

from agents import BfsAgent, load_agent
from experts import PlannerAgent
from taxi_il import InputError, make_env, multi_taxi_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.waits import requests_of
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.evaluation.episodes import evaluate, play
from taxi_il.utils.hardware import CPU

SOUTH, NORTH, EAST, WEST, PICKUP, DROPOFF, STANDBY = range(7)
TAXIS = [[4, col] for col in range(6)]
WIND = {"east": {"east": 0.5, "west": 0.5}}


def rush6(**changes):
    return TaxiDomain.from_definition("rush", NAMED_TASKS["rush6"] | changes)


def given(*days, **changes):
    return TaxiDomain(rush6(**changes).task, starts=[Start(taxis=TAXIS, requests=requests) for requests in days])


def scripted(domain, actions_of_first_taxi):
    """The day's metrics and return, and the first taxi's observations."""
    batch, total = domain.evaluation_batch(range(1), CPU, 0), 0.0
    seen = [batch.reset()[0, 0].clone()]
    for step in range(240):
        actions = torch.full((1, 6), STANDBY)
        actions[0, 0] = actions_of_first_taxi[step] if step < len(actions_of_first_taxi) else STANDBY
        total += float(batch.step(actions).reward.sum())
        seen.append(batch.latest.obs[0, 0].clone())
    assert batch.latest.terminated.all()
    return {name: own.item() for name, own in domain.scoring.measure(batch.worlds.numpy()).items()}, total, seen


def test_a_wait_runs_from_the_call_to_the_pickup_or_the_end_of_the_day():
    domain = given([[0, 4, 0, 4, 1], [1, 4, 2, 0, 5], [200, 9, 17, 0, 5]])
    metrics, total, _ = scripted(domain, [PICKUP, EAST, DROPOFF, EAST, PICKUP])
    waits = [0, 3, 40]
    assert metrics == pytest.approx(
        {"mean_wait": 43 / 3, "wait_p95": np.percentile(waits, 95), "time_to_delivery": (2 + 239 + 40) / 3}
        | {"served": 2, "missed": 1}
    )
    assert total == pytest.approx(-sum(waits), abs=1e-3)


def test_the_oldest_request_on_a_cell_boards_first_though_an_earlier_slot_has_come_free():
    domain = given([[0, 4, 0, 4, 1], [1, 4, 1, 4, 2], [3, 4, 1, 4, 0]])
    metrics = scripted(domain, [PICKUP, EAST, DROPOFF, STANDBY, PICKUP, EAST, DROPOFF])[0]
    assert metrics["time_to_delivery"] == pytest.approx((2 + 5 + 237) / 3)


def test_a_request_without_a_slot_waits_unseen_and_counts():
    far = [[0, 9, 17, 0, 5]] * 15
    first, late = [0, 4, 0, 4, 1], [0, 4, 1, 4, 0]
    metrics = scripted(given([first, *far, late]), [EAST, PICKUP, WEST, PICKUP, EAST, DROPOFF, PICKUP])[0]
    assert (metrics["served"], metrics["mean_wait"]) == (2, pytest.approx((3 + 15 * 240 + 6) / 17))


def test_a_rider_cannot_be_put_out_on_the_way():
    metrics = scripted(given([[0, 4, 0, 4, 2], [0, 4, 1, 4, 0]]), [PICKUP, EAST, DROPOFF, PICKUP])[0]
    assert metrics["served"] == 1


def test_a_fleet_that_dies_pays_for_the_rest_of_the_day():
    domain = rush6(max_steps=20)
    played = evaluate(BfsAgent(domain), domain, 8, seed=0)
    metrics = played.own_metrics
    assert (played.steps == 20).all() and (metrics["taxis_lost"] == 6).all()
    assert played.returns == pytest.approx(-metrics["mean_wait"] * (metrics["served"] + metrics["missed"]), rel=1e-5)


def test_rush6_draws_its_requests_as_defined():
    domain = load_domain("rush6")
    batch, grid = domain.evaluation_batch(range(1000), CPU, 0), domain.task.options.domain_map
    batch.reset()
    days = requests_of(batch.worlds.numpy())
    requests = np.concatenate(days)
    assert len(requests) / 1000 == pytest.approx(0.15 * 220, rel=0.02)
    assert (requests["step"].min(), requests["step"].max()) == (0, 219)
    assert all((np.diff(day["step"]) > 0).all() for day in days)
    assert (requests["origin"] != requests["destination"]).all()
    assert set(requests["destination"]) == set(requests["origin"]) == set(grid.free_cells)
    for period, hub in enumerate([(1, 4), (8, 16), (8, 1), (1, 16)]):
        is_near = grid.distances()[grid.free_cell(*hub)] <= 2
        origins = requests["origin"][requests["step"] // 60 == period]
        assert is_near[origins].mean() == pytest.approx(0.7 + 0.3 * is_near.sum() / len(grid.free_cells), abs=0.02)


def test_every_policy_meets_the_same_requests_even_in_wind():
    domain, days = rush6(stochastic_actions=WIND, can_collide=True), []
    for policy in (BfsAgent(domain), RandomPolicy(domain.codec)):
        batch = domain.evaluation_batch(range(4), CPU, 7)
        play(policy, batch)
        days.append(np.concatenate(requests_of(batch.worlds.numpy()))[["step", "origin", "destination"]].tolist())
    assert days[0] == days[1]


def test_nothing_sees_a_request_before_it_appears():
    early = [[0, 2, 4, 8, 1], [5, 8, 16, 1, 4]]
    domain = given(early, [*early, [12, 1, 4, 9, 1], [13, 0, 9, 9, 1]])
    batch, agent = domain.evaluation_batch(range(2), CPU, 0), load_agent("rush6")
    readers = [agent.preprocess, agent.act, BfsAgent(domain).best_actions, PlannerAgent(domain).best_actions]
    obs = batch.reset()
    for _ in range(12):
        for read in (torch.clone, *readers, lambda rows: agent.model.value(agent.preprocess(rows))):
            torch.testing.assert_close(*read(obs))
        assert batch.latest.state is None
        obs = batch.step(agent.act(obs)).obs
        assert torch.equal(*batch.latest.reward)
    assert not torch.equal(*obs)


def test_the_environment_takes_a_start_and_shows_who_waits():
    env = make_env("rush6", render_mode="ansi")
    obs, _ = env.reset(options={"start": {"taxis": TAXIS, "requests": [[2, 9, 17, 0, 5], [0, 3, 3, 0, 5]]}})
    for _ in range(3):
        assert env.observation_space("taxi_0").contains(obs["taxi_0"])
        obs = env.step(dict.fromkeys(env.agents, STANDBY))[0]
    seen = dict(zip(env.get_observation_meanings(), obs["taxi_0"], strict=True))
    assert [seen[name] for name in ("clock", "passenger_0_steps_since_call", "passenger_1_location_col")] == [3, 3, 17]
    assert env.render().endswith("waiting: P0 for 3, P1 for 1") and not env.env_done()
    with pytest.raises(InputError, match="lacks the requests to come"):
        env.set_state(env.snapshot())


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"taxis": TAXIS}, "needs requests"),
        ({"taxis": TAXIS, "requests": [[240, 3, 3, 0, 5]]}, "request 0: step 240 is outside a day"),
        ({"taxis": TAXIS, "requests": [[0, 0, 0, 0, 5]]}, r"request 0: \(0, 0\) is not a free cell"),
        ({"taxis": TAXIS, "requests": [[0, 3, 3, 0, 5]] * 257}, "holds at most 256"),
    ],
)
def test_a_bad_start_is_refused(start, message):
    with pytest.raises(InputError, match=message):
        make_env("rush6").reset(options={"start": start})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step_limit": None}, "needs a step_limit"),
        ({"pickup_only": True}, "cannot be combined with pickup_only"),
        ({"max_fuel": 30}, "cannot be combined with max_fuel"),
        ({"field_of_view": 0}, "cannot be combined with field_of_view"),
        ({"no_intermediate_dropoff": False}, "needs no_intermediate_dropoff"),
        ({"demand": {}}, "needs a rate above 0, or trips"),
        ({"demand": {"rate": 1e9}}, "the limit is 20,000"),
        ({"demand": {"rate": 0.1, "hubs": [[7, 0]]}}, r"demand: hubs: \(7, 0\) is not a free cell"),
        ({"demand": {"rate": 0.1, "periods": [{"start": 5}, {"start": 5}]}}, "must start after"),
        ({"demand": {"rate": 0.1, "hub": [[1, 1]]}}, "did you mean 'hubs'"),
    ],
)
def test_a_bad_demand_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        multi_taxi_v0.parallel_env(**{"step_limit": 50, "demand": {"rate": 0.1}} | changes)


def test_a_task_is_rebuilt_from_its_definition():
    domain = rush6(num_passengers=1, has_standby_action=False)
    assert TaxiDomain.from_definition("again", domain.definition()).task == domain.task
