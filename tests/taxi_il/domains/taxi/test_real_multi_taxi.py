import sys

import numpy as np
import pytest
import torch

import taxi_il
from agents import BCAgent, load_agent
from experts import BfsAgent, OptimalAgent
from taxi_il import InputError, eval_agent, map_preprocess, multi_taxi_v0, save_model, single_taxi_v0
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.envs.real_multi_taxi import RealTaxiEnv, options_of_real
from taxi_il.domains.taxi.world.tasks import Task, load_task
from taxi_il.evaluation.episodes import evaluate
from taxi_il.utils.hardware import CPU
from tests.support.reference import REFERENCE_TASKS, random_options, reference_domain

PICKUP2 = {"num_passengers": 2, "pickup_only": True}
ADDED_BY_THE_BACKEND = {"taxi_il_outcome", "dead"}


@pytest.fixture
def real():
    return pytest.importorskip("multi_taxi", reason="multi-taxi is not installed")


def comparable(results):
    obs, *flags, info = results
    shared = {agent: {key: own[key] for key in own.keys() - ADDED_BY_THE_BACKEND} for agent, own in info.items()}
    return {agent: row.tolist() for agent, row in obs.items()}, *flags, shared


def facts(state):
    taxi = "name location fuel max_fuel fuel_type n_steps max_steps max_capacity capacity collided engine_on is_full"
    return [
        *([getattr(own, name) for name in taxi.split()] for own in state.taxis),
        *((own.id, own.location, own.destination, own.carrying_taxi, own.arrived) for own in state.passengers),
    ]


def planned(env, actions):
    """Truncation is left out, since multi-taxi has no step limit."""
    return [
        (facts(state), reward, terminated, info, probability, env.objective_achieved(state))
        for state, reward, terminated, _, info, probability in env.state_action_transitions(env.state(), actions)
    ]


def play_side_by_side(seed):
    rng = np.random.default_rng(seed)
    # With a drop-off order we differ on purpose.
    options = random_options(rng) | {"dropoff_order": [], "step_limit": 40}
    theirs, ours = RealTaxiEnv(Task.from_definition("", options), seed, world=0), multi_taxi_v0.parallel_env(**options)
    expert = BfsAgent(ours)
    assert options_of_real(theirs).action_names(0) == ours.options.action_names(0)
    ours.seed(seed)
    for _ in range(2):
        obs = ours.reset()[0]
        np.testing.assert_equal(theirs.reset()[0], obs)
        while ours.agents:
            actions = expert(obs)
            for agent in ours.agents:
                if rng.random() < 0.5:
                    actions[agent] = int(rng.integers(ours.action_space(agent).n))
            actions = {agent: actions[agent] for agent in ours.agents}
            foreseen = [planned(env.unwrapped, actions) for env in (theirs, ours)]
            assert foreseen[0] == foreseen[1], options
            results = ours.step(actions)
            assert comparable(theirs.step(actions)) == comparable(results), options
            assert facts(theirs.state()) == facts(ours.state())
            assert theirs.unwrapped.objective_achieved() == ours.objective_achieved()
            obs = results[0]


@pytest.mark.parametrize("seed", range(20))
def test_random_options_play_alike(real, seed):
    play_side_by_side(seed)


@pytest.mark.parametrize("name", [name for name in REFERENCE_TASKS if name != "windy3"])
@pytest.mark.parametrize("starts_are_given", [False, True])
def test_a_policy_earns_the_same_on_both_backends(real, name, starts_are_given):
    domains = [
        reference_domain(name, backend) if starts_are_given else TaxiDomain(load_task(name), backend)
        for backend in ("simulator", "multi_taxi")
    ]
    ours, theirs = (evaluate(BfsAgent(name), domain, 6, seed=3) for domain in domains)
    np.testing.assert_equal(vars(theirs), vars(ours))


def test_the_backend_redraws_actions(real):
    domain = TaxiDomain(load_task("windy3"), "multi_taxi")
    windy, calm = (evaluate(BfsAgent(domain), own, 12, 0) for own in (domain, TaxiDomain(load_task("pickup3"))))
    assert windy.steps.sum() > calm.steps.sum()


def test_training_batches_truncate_and_restart_alike(real):
    task = Task.from_definition("", PICKUP2 | {"num_taxis": 2, "max_steps": [3, None], "step_limit": 5})
    ours, theirs = (TaxiDomain(task, backend).training_batch(3, CPU, 1) for backend in ("simulator", "multi_taxi"))
    assert torch.equal(ours.reset(), theirs.reset())
    for actions in torch.randint(5, (12, 3, 2), generator=torch.Generator().manual_seed(0)):
        mine, other = ours.step(actions), theirs.step(actions)
        for field in ("obs", "reward", "terminated", "truncated", "alive", "ended"):
            assert torch.equal(getattr(mine, field), getattr(other, field)), field


def test_a_resumed_batch_does_not_replay_its_first_starts(real):
    def batch():
        return TaxiDomain(load_task("pickup3"), "multi_taxi").training_batch(3, CPU, 1)

    def resumed_starts(state):
        resumed = batch()
        resumed.reset()
        resumed.load_state_dict(state)
        return resumed.latest.obs

    first = batch()
    seen = [first.reset().clone()]
    state = first.state_dict()
    simulator = TaxiDomain(load_task("pickup3")).training_batch(3, CPU, 1)
    seen += [simulator.reset().clone() for _ in range(2)]
    starts = resumed_starts(state)
    assert torch.equal(starts, resumed_starts(state))
    assert not any((starts == earlier).all(-1).any() for earlier in seen)


@pytest.mark.parametrize("expert", [BfsAgent, OptimalAgent])
@pytest.mark.parametrize("kind", ["gym_env", "parallel_env"])
def test_experts_solve_its_environments(real, expert, kind):
    env = real.single_taxi_v0.gym_env(**PICKUP2) if kind == "gym_env" else real.multi_taxi_v0.parallel_env(**PICKUP2)
    env.reset(seed=0)
    assert min(eval_agent(env, expert(env), num_episodes=3)) > 150


def test_an_expert_plays_its_turn_taking_environment(real):
    env = real.multi_taxi_v0.env(num_taxis=2, **PICKUP2)
    expert = BfsAgent(env)
    env.reset(seed=0)
    for agent in env.agent_iter(100):
        if env.last()[2]:
            break
        env.step(expert({name: env.observe(name) for name in env.agents})[agent])
    assert env.unwrapped.objective_achieved()


def test_agents_and_features_take_its_environments(real, tmp_path):
    theirs, ours = real.single_taxi_v0.gym_env(**PICKUP2), single_taxi_v0.gym_env(**PICKUP2)
    obs, _ = theirs.reset(seed=0)
    agent, action = BCAgent(theirs), BfsAgent(theirs)(obs)
    features = map_preprocess(theirs, obs)
    np.testing.assert_array_equal(features, map_preprocess(ours, obs))
    for _ in range(30):
        agent.learner_step([features], [action])
    assert load_agent(save_model(agent.model, tmp_path, "clone"), env=theirs)(obs) == action


def test_our_environments_take_its_enums_and_maps(real):
    common = {"max_fuel": 9}
    given = single_taxi_v0.gym_env(
        observation_type=real.ObservationType.SYMBOLIC,
        fuel_type=real.FuelType.GAS,
        reward_table={real.Event.MOVE: -2},
        domain_map=real.maps.BIG_MAP,
        **common,
    )
    spelt = single_taxi_v0.gym_env(fuel_type="G", reward_table={"MOVE": -2}, domain_map="BIG_MAP", **common)
    assert given.options == spelt.options


@pytest.mark.parametrize("name", ["Action", "Event", "FuelType", "ObservationType"])
def test_its_enums_and_ours_are_interchangeable(real, name):
    theirs, ours = list(getattr(real, name)), list(getattr(taxi_il, name))
    assert theirs == ours
    assert ours == theirs
    assert [member.value for member in theirs] == [member.value for member in ours]
    assert set(theirs) == set(ours)
    assert not (theirs[0] != ours[0] or ours[0] != theirs[0])
    assert ours[0] not in (*theirs[1:], real.Event.PICKUP, real.Action.PICKUP)


def test_arguments_have_its_order_and_its_attributes(real):
    arguments = (2, 3, real.maps.HOURGLASS, False, [1, 0], [2], True, False, True, False, True, False, True, True)
    arguments += ([9, None], 2, [None, 7], ["F", "G"], True, [True, False], True, False, True, False, True, False)
    arguments += ({real.Event.MOVE: -2}, None, ["image", "symbolic"], False, [1, None], "ansi", 5)
    theirs, ours = (module.parallel_env(*arguments).unwrapped for module in (real.multi_taxi_v0, multi_taxi_v0))
    names = {name for name in vars(theirs) if not name.startswith("_")} | {"render_mode"}
    names -= {"agents", "domain_map", "stochastic_action_function", "sample_locations_distinctly", "reward_table"}
    for agent, table in theirs.reward_table.items():
        assert list(ours.reward_table[agent].items()) == sorted(table.items(), key=lambda item: item[0].value)
    assert {name: getattr(ours, name) for name in names} == {name: getattr(theirs, name) for name in names}
    their_map, our_map = theirs.domain_map, ours.domain_map
    assert np.array_equal(their_map.domain_map, our_map.domain_map)
    assert list(their_map.iter_locations()) == list(our_map.iter_locations())
    for place in their_map.iter_free_locations():
        answers = [
            [own.at_fuel_station(place, real.FuelType.GAS), *(own.hit_obstacle(place, to) for to in place.adjacent())]
            for own in (their_map, our_map)
        ]
        assert answers[0] == answers[1]


def test_transitions_have_its_order_and_probabilities(real):
    wind = [{"north": {"east": 0.25, "north": 0.75}}, {"north": {"north": 0.5, "pickup": 0.5}}]
    theirs, ours = (own.parallel_env(2, stochastic_actions=wind) for own in (real.multi_taxi_v0, multi_taxi_v0))
    theirs.reset(seed=0)
    ours.set_state(theirs.state())
    actions = dict.fromkeys(ours.agents, 1)
    assert planned(ours, actions) == planned(theirs.unwrapped, actions)


@pytest.mark.parametrize("view", [None, 0, 1, 2, 7])
def test_image_spaces_are_its_own(real, view):
    options = {"observation_type": "mixed", "field_of_view": view, "domain_map": real.maps.SMALL_MAP}
    theirs, ours = real.single_taxi_v0.gym_env(**options), single_taxi_v0.gym_env(**options)
    assert theirs.observation_space == ours.observation_space
    assert theirs.unwrapped.get_observation_meanings() == ours.get_observation_meanings()


@pytest.mark.parametrize("kind", ["image", "mixed"])
def test_its_images_reach_the_network_while_a_teacher_reads_its_state(real, kind):
    env = real.single_taxi_v0.gym_env(observation_type=kind, field_of_view=2, **PICKUP2)
    obs = env.reset(seed=0)[0]
    assert np.array_equal(map_preprocess(env, obs), (obs if kind == "image" else obs["image"])[:, :94])
    assert eval_agent(env, BfsAgent(env), num_episodes=1)[0] > 150


def test_the_backend_gives_its_own_images(real):
    task = load_task("pixels3")
    ours, theirs = (TaxiDomain(task, backend) for backend in ("simulator", "multi_taxi"))
    batch = theirs.training_batch(1, CPU, seed=0)
    images = theirs.features["pixels"].preprocessor(theirs, CPU)(batch.reset())
    assert np.array_equal(images[0, 0], batch.envs[0].unwrapped.observe_all()["taxi_0"]["image"])
    assert theirs.potential(batch.latest.final_obs).shape == (1, 1), "PPO reads these rows before any episode has ended"
    np.testing.assert_equal(*(vars(evaluate(BfsAgent(domain), domain, 2, seed=3)) for domain in (ours, theirs)))


def test_without_the_package_the_message_says_where_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "multi_taxi", None)
    with pytest.raises(InputError, match=r"pip install .*CLAIR-LAB-TECHNION/multi-taxi"):
        TaxiDomain(load_task("pickup3"), "multi_taxi")
