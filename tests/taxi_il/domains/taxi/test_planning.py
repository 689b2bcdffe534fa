"""States, transitions, and the rest of multi-taxi's interface."""

import copy
import math
import pickle
from collections import Counter, deque

import gymnasium
import numpy as np
import pytest
import torch
from pettingzoo import AECEnv, ParallelEnv

from experts import BfsAgent, OptimalAgent
from taxi_il import (
    Action,
    Event,
    FuelType,
    InputError,
    ObservationType,
    eval_agent,
    maps,
    multi_taxi_v0,
    single_taxi_v0,
    wrappers,
)
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.utils.types import ENGINE_ACTIONS, MOVE_ACTIONS
from tests.support.reference import random_options


def started(taxis, passengers, destinations=None, **options):
    env = multi_taxi_v0.parallel_env(len(taxis), len(passengers), pickup_only=not destinations, **options)
    env.reset(options={"start": {"taxis": taxis, "passengers": passengers, "destinations": destinations or []}})
    return env


def infos_after(env, *names):
    return env.step({agent: env.get_action_map(agent)[name] for agent, name in zip(env.agents, names, strict=True)})[4]


@pytest.mark.parametrize("seed", range(10))
def test_a_state_holds_all_that_a_step_depends_on(seed):
    rng = np.random.default_rng(seed)
    options = random_options(rng) | {"step_limit": 30}
    env, twin = (multi_taxi_v0.parallel_env(**options) for _ in range(2))
    obs, expert = env.reset(seed=seed)[0], BfsAgent(env)
    while env.agents:
        state, advice = env.state(), expert(obs)
        actions = {name: rng.choice([advice[name], rng.integers(env.action_space(name).n)]) for name in env.agents}
        twin.reset()
        twin.set_state(state)
        [(foreseen, *outcome, probability)] = env.state_action_transitions(state, actions)
        assert state == env.state() == twin.state()
        obs, *results = env.step(actions)
        assert (foreseen, outcome, probability) == (env.state(), results, 1)
        twins = twin.step(dict.fromkeys(twin.agents, 0) | actions)[0]
        np.testing.assert_equal({agent: twins[agent] for agent in obs}, obs)
        assert env.env_done() == twin.env_done(foreseen) == (not env.agents)


def test_transitions_have_the_frequencies_of_steps_and_leave_the_stream_alone():
    wind = [{"north": {"north": 0.7, "east": 0.3}}, {"west": {"west": 0.5, "south": 0.5}}]
    env = started([[3, 2], [2, 3]], [[0, 0]], stochastic_actions=wind, can_collide=True, initial_seed=0)
    state, actions, untouched = env.state(), {"taxi_0": 1, "taxi_1": 3}, copy.deepcopy(env)
    transitions = env.state_action_transitions(state, actions)
    assert [own.probability for own in transitions] == pytest.approx([0.35, 0.35, 0.15, 0.15])
    assert [own.terminated["taxi_0"] for own in transitions] == [True, False, False, True]
    info = transitions[-1].info["taxi_0"]
    assert (info["desired_action"], info["performed_transition"]) == ("north", "east")

    def sample(own):
        own.set_state(state)
        own.step(actions)
        return own.state()

    reached = [sample(env) for _ in range(1000)]
    assert reached[:20] == [sample(untouched) for _ in range(20)]
    shares = {own: count / 1000 for own, count in Counter(reached).items()}
    assert shares == pytest.approx({own.state: own.probability for own in transitions}, abs=0.05)


def test_breadth_first_search_over_transitions_finds_the_optimum():
    env = single_taxi_v0.gym_env(num_passengers=2, pickup_only=True, domain_map=maps.SMALL_MAP)
    obs = env.reset(seed=1)[0]
    queue, seen = deque([(env.state(), [])]), set()
    while not env.objective_achieved(queue[0][0]):
        state, plan = queue.popleft()
        for action in range(env.action_space.n):
            after = env.state_action_transitions(state, action)[0][0]
            after.taxis[0].n_steps = 0
            if after not in seen:
                seen.add(after)
                queue.append((after, [*plan, action]))
    plan = queue[0][1]
    assert len(plan) == OptimalAgent(env).optimal_steps(torch.from_numpy(obs)[None, None])
    assert [env.step(action)[2] for action in plan][-1]
    assert env.objective_achieved()


@pytest.mark.parametrize(
    "edit",
    [
        lambda taxi, passenger: taxi.move(Action.SOUTH),
        lambda taxi, passenger: taxi.toggle_engine(),
        lambda taxi, passenger: taxi.pick_up(passenger),
        lambda taxi, passenger: setattr(taxi, "fuel", 3),
        lambda taxi, passenger: setattr(taxi, "n_steps", 4),
        lambda taxi, passenger: setattr(taxi, "collided", True),
        lambda taxi, passenger: setattr(passenger, "destination", (4, 4)),
    ],
)
def test_an_edit_makes_another_state_and_takes_effect_only_when_set(edit):
    env = started([[0, 0]], [[0, 0]], [[1, 1]], max_fuel=9, has_engine_control=True)
    before, state = env.state(), env.state()
    edit(state.taxis[0], state.passengers[0])
    assert env.state() == before != state
    assert len({before, state, state.copy(), copy.deepcopy(state), pickle.loads(pickle.dumps(state))}) == 2
    env.set_state(state)
    assert env.state() == state


def test_riders_go_with_their_taxi_and_take_a_seat():
    env = started([[0, 0]], [[5, 5], [3, 3]], [[1, 1], [2, 2]], max_capacity=1)
    state = env.state()
    state.taxis[0].pick_up(state.passengers[0])
    state.taxis[0].location = (3, 3)
    env.set_state(state)
    state = env.state().copy()
    assert (state.passengers[0].location, state.taxi_by_name["taxi_0"].is_full) == ((3, 3), True)
    assert Event.BAD_PICKUP in infos_after(env, "pickup")["taxi_0"]["events"]
    state.taxis[0].drop_all()
    assert not state.passengers[0].in_taxi


@pytest.mark.parametrize(
    ("group", "name", "value", "message"),
    [
        ("taxis", "location", (9, 0), r"taxi_0's location: \(9, 0\) is not a free cell"),
        ("taxis", "location", (0.5, 0), "must be two integers"),
        ("taxis", "fuel", 10, "fuel must be an integer from 0 to 9"),
        ("taxis", "n_steps", -1, "n_steps must be an integer"),
        ("taxis", "max_fuel", 20, "a state cannot change it"),
        ("taxis", "engine_on", False, "lacks has_engine_control"),
        ("passengers", "destination", None, "passenger 0's destination must be two integers"),
        ("passengers", "carrying_taxi", 1, "carrying_taxi must be an integer from -1 to 0"),
    ],
)
def test_an_impossible_state_is_refused_and_changes_nothing(group, name, value, message):
    env = started([[0, 0]], [[0, 0]], [[1, 1]], max_fuel=9)
    before, state = env.state(), env.state()
    setattr(getattr(state, group)[0], name, value)
    with pytest.raises(InputError, match=message):
        env.set_state(state)
    assert env.state() == before


def test_a_state_of_another_size_or_none_at_all_is_refused():
    env = multi_taxi_v0.parallel_env(2)
    with pytest.raises(InputError, match=r"call reset\(\)"):
        env.state()
    with pytest.raises(InputError, match="has 1 taxis and 1 passengers, but the environment has 2 and 1"):
        env.set_state(started([[0, 0]], [[1, 1]]).state())
    with pytest.raises(InputError, match="expected a state"):
        env.set_state({})


def test_the_turn_taking_environment_follows_a_set_state():
    env = multi_taxi_v0.raw_env(2, max_steps=[1, 5], clear_dead_taxis=True)
    env.reset(seed=0)
    state = env.state()
    state.taxis[0].location = (2, 2)
    env.unwrapped.set_state(state)
    assert env.last()[0][:2].tolist() == [2, 2]
    for action in (0, 0, None):
        env.step(action)
    assert env.agents == ["taxi_1"]
    env = copy.deepcopy(env)
    env.unwrapped.set_state(state)
    assert (env.agents, env.agent_selection, env.state()) == (["taxi_0", "taxi_1"], "taxi_0", state)


def test_info_names_the_passenger_the_arrival_and_the_fuel():
    env = started([[0, 2]], [[5, 5], [0, 2]], [[1, 1], [0, 3]], max_fuel=9, no_intermediate_dropoff=True)
    infos = [infos_after(env, name)["taxi_0"] for name in ("dropoff", "pickup", "dropoff", "refuel", "east", "dropoff")]
    assert [own.get("picked_up_passenger") for own in infos] == [None, 1, None, None, None, None]
    assert [own.get("dropped_passenger_at_destination") for own in infos] == [None, None, False, None, None, True]
    assert [own.get("refueled_units") for own in infos] == [None, None, None, 3, None, None]


def test_info_names_a_passenger_who_is_fumbled_in_the_same_step():
    env = started([[0, 0]], [[5, 5], [0, 0]], max_steps=1, passenger_fumble=True)
    assert infos_after(env, "pickup")["taxi_0"]["picked_up_passenger"] == 1


def test_info_says_who_collided_with_whom():
    env = started([[0, 0], [2, 0], [2, 1], [1, 1]], [[5, 5]], can_collide=True, has_standby_action=True)

    def partners(*names):
        return [own.get("collided_with") for own in infos_after(env, *names).values()]

    assert partners("south", "north", "north", "west") == [[1, 3], [0], None, [0]]
    assert partners(*["standby"] * 4) == [None] * 4
    assert partners(*["west"] * 4) == [[2], None, [0], None]


def test_options_are_read_only_attributes():
    env = multi_taxi_v0.parallel_env(2, 3, maps.HOURGLASS, max_fuel=[5, None], fuel_type=FuelType.GAS)
    assert (env.num_taxis, env.num_passengers, env.pickup_order) == (2, 3, [])
    assert env.max_fuel == {"taxi_0": 5, "taxi_1": math.inf}
    assert (env.fuel_type["taxi_1"], env.observation_type["taxi_1"]) == (FuelType.GAS, ObservationType.SYMBOLIC)
    assert pickle.loads(pickle.dumps(env)).reward_table["taxi_0"][Event.FINAL_DROPOFF] == 100
    with pytest.raises(InputError, match="num_taxis is fixed"):
        env.num_taxis = 3
    with pytest.raises(TypeError):
        env.max_fuel["taxi_0"] = 6
    with pytest.raises(InputError, match="num_taxis is given both"):
        multi_taxi_v0.env(2, num_taxis=2)


def test_the_map_object_agrees_with_the_simulator():
    env = single_taxi_v0.gym_env(domain_map=maps.HOURGLASS)
    env.reset(seed=0)
    domain_map, state = env.domain_map, env.state()
    assert str(single_taxi_v0.gym_env(domain_map=domain_map).domain_map).splitlines() == maps.HOURGLASS
    assert len(np.unique(domain_map.sample_free_locations(60), axis=0)) == domain_map.num_free_locations
    assert domain_map.fuel_station_at_location((0, 10)).fuel_type == FuelType.GAS
    for place in domain_map.iter_free_locations():
        state.taxis[0].location = place
        for action, target in enumerate(place.adjacent()):
            [transition] = env.state_action_transitions(state, action)
            assert (Event.HIT_OBSTACLE in transition.info["events"]) == domain_map.hit_obstacle(place, target)


def test_the_enums_name_the_actions_and_an_event_is_still_a_number():
    env = single_taxi_v0.gym_env(has_engine_control=True, has_standby_action=True, max_fuel=5)
    assert set(env.get_action_map()) == {action.value for action in Action}
    assert [env.get_action_map()[action.value] for action in MOVE_ACTIONS + ENGINE_ACTIONS] == [0, 1, 2, 3, 7, 8]
    assert Event(1) is Event.STEP


@pytest.mark.parametrize(
    ("make", "kind"),
    [(single_taxi_v0.gym_env, gymnasium.Env), (multi_taxi_v0.parallel_env, ParallelEnv), (multi_taxi_v0.env, AECEnv)],
)
def test_fixed_locations_hold_at_every_reset(make, kind):
    env = wrappers.FixedPassengerStartLocationsWrapper(make(num_passengers=2), 1, 2, 3, 4)
    env = wrappers.FixedTaxiStartLocationsWrapper(wrappers.FixedPassengerDestinationsWrapper(env, 5, 6), 0, 7)
    env, drawn = pickle.loads(pickle.dumps(env)), set()
    assert isinstance(env, kind)
    assert isinstance(env, wrappers.FixedTaxiStartLocationsWrapper)
    for seed in range(3):
        begun = env.reset(seed=seed)
        obs = env.last()[0] if kind is AECEnv else begun[0]["taxi_0"] if kind is ParallelEnv else begun[0]
        assert obs[:10].tolist() == [0, 7, 1, 2, 5, 6, 0, 0, 3, 4]
        drawn.add(env.state().passengers[1].destination)
    assert len(drawn) > 1
    with pytest.raises(InputError, match="row, col"):
        wrappers.FixedTaxiStartLocationsWrapper(make(), 0, 7, 1)


def test_multi_taxis_own_stack_of_wrappers_plays_as_gym_env_does():
    parallel = wrappers.AssertOutOfBoundsParallelWrapper(multi_taxi_v0.parallel_env(**NAMED_TASKS["pickup3"]))
    env = wrappers.SingleTaxiWrapper(wrappers.OrderEnforcingParallelWrapper(parallel))
    with pytest.raises(InputError, match=r"call reset\(\) before step"):
        env.step(0)
    plain = single_taxi_v0.gym_env(**NAMED_TASKS["pickup3"])
    np.testing.assert_equal(env.reset(seed=0), plain.reset(seed=0))
    np.testing.assert_equal(env.observe_all(), plain.observe_all())
    assert env.state_action_transitions(env.state(), 1) == plain.state_action_transitions(plain.state(), 1)
    assert eval_agent(env, BfsAgent(env), 3) == eval_agent(plain, BfsAgent(plain), 3)
    with pytest.raises(InputError, match="is not in Discrete"):
        env.step(9)
    with pytest.raises(InputError, match="with one agent"):
        wrappers.SingleTaxiWrapper(multi_taxi_v0.parallel_env(2))
