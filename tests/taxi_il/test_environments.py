"""Every task as a Gymnasium or PettingZoo environment."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import TimeAwareObservation, TimeLimit
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.test import api_test, parallel_api_test

from agents import ImitationConfig, load_agent, train
from taxi_il import (
    InputError,
    eval_agent,
    make_batch,
    make_env,
    make_vector_env,
    multi_taxi_v0,
    single_taxi_v0,
    wrappers,
)
from taxi_il.domains.gym_ids import ONE_AGENT_TASKS
from taxi_il.domains.registry import _BUILT_IN, domain_of, load_domain
from taxi_il.training.migrations import upgrade_env_spec

ROOT = Path(__file__).parents[2]
NAMED = [name for domain in _BUILT_IN for name in domain.tasks]


def test_the_named_tasks_with_one_agent_are_those_with_an_id():
    alone = {name for name in NAMED if len(load_domain(name).codec.agents) == 1}
    assert {name for name in NAMED if f"taxi_il/{name}-v0" in gymnasium.registry} == alone == set(ONE_AGENT_TASKS)


def test_the_ids_are_registered_without_importing_torch():
    program = (
        "import sys, gymnasium, taxi_il; gymnasium.spec('taxi_il/pickup3-v0'); "
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


@pytest.mark.filterwarnings("ignore:.*(infinity|`seed` function)")
@pytest.mark.parametrize("task", ONE_AGENT_TASKS)
def test_an_id_passes_gymnasiums_checks_and_its_shipped_policy_plays_it(task):
    env = gymnasium.make(f"taxi_il:taxi_il/{task}-v0", render_mode="rgb_array")
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    agent, (obs, _) = load_agent(task), env.reset(seed=0)
    steps, terminated, truncated = 0, False, False
    while not (terminated or truncated):
        obs, _, terminated, truncated, _ = env.step(agent(obs))
        steps += 1
    assert steps == 500 if task == "cartpole" else terminated
    assert env.render().shape[2] == 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "kind"),
    [("fleet2", ParallelEnv), ("balance_beam", ParallelEnv), ("cramped_room", ParallelEnv), ("hanabi_small", AECEnv)],
)
def test_several_agents_get_a_pettingzoo_environment(task, kind):
    env = make_env(task, render_mode="ansi")
    assert isinstance(env, kind)
    (api_test if kind is AECEnv else parallel_api_test)(env, num_cycles=20)
    env.reset(seed=0)
    assert "\n" in env.render()


def test_our_own_trainers_take_an_id_for_its_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    budget = {"n_timesteps": 32, "num_envs": 8, "horizon": 4, "batch_size": 16, "eval_episodes": 2, "device": "cpu"}
    run = train(ImitationConfig(env_id="taxi_il:taxi_il/windy3-v0", updates_per_iteration=1, **budget))
    assert load_agent(run).domain.description() == load_domain("windy3").description()


def test_gymnasium_collects_frames():
    env = gymnasium.make("taxi_il/cartpole-v0", render_mode="rgb_array_list")
    env.reset(seed=0)
    env.step(0)
    assert len(env.render()) == 2


def test_a_users_domain_gets_an_id():
    assert isinstance(make_env(ROOT / "examples/courier.py"), gymnasium.Env)
    assert gymnasium.make("taxi_il/courier-v0").unwrapped.domain.name == "courier"


def test_general_draws_a_map_for_each_episode_as_its_batch_does():
    env = make_env("general")
    starts = [env.reset(seed=3)[0], *(env.reset()[0] for _ in range(9))]
    assert starts[0].tolist() == make_batch("general", 1, seed=3).reset()[0, 0].tolist()
    assert len({obs[-1] for obs in starts}) > 5
    assert all(obs in env.observation_space for obs in starts)
    assert domain_of(env).name == "general"
    assert np.array_equal(copy.deepcopy(env).step(0)[0], env.step(0)[0])
    with pytest.raises(InputError, match="takes no given start"):
        env.reset(options={"start": {}})
    # Its observations are as long as general's, but none of them names a variant.
    lookalike = single_taxi_v0.gym_env(num_passengers=6, max_fuel=30).reset(seed=0)[0]
    with pytest.raises(InputError, match="trained on many maps"):
        load_agent("general")(lookalike)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("view", ["", 'observation_type = "mixed"\nfield_of_view = 1'])
def test_a_fleet_on_many_maps_is_a_parallel_environment(tmp_path, view):
    keys = "num_taxis = 2\nmax_steps = [3, 9]\nclear_dead_taxis = true\nrandom_maps = {count = 3}\n"
    (tmp_path / "maps.toml").write_text(keys + view)
    env = make_env(tmp_path / "maps.toml")
    parallel_api_test(env, num_cycles=20)
    obs, _ = env.reset(seed=0)
    assert all(obs[agent] in env.observation_space(agent) for agent in env.possible_agents)
    for _ in range(3):
        env.step(dict.fromkeys(env.agents, 0))
    assert env.agents == ["taxi_1"]
    assert eval_agent(env, lambda obs: dict.fromkeys(obs, 0), num_episodes=1) == [-12]


def test_an_environment_on_many_maps_with_a_view_can_be_pickled(tmp_path):
    (tmp_path / "maps.toml").write_text("field_of_view = 1\nrandom_maps = {count = 3}")
    env = make_env(tmp_path / "maps.toml")
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert data_equivalence([twin.step(1), *starts(twin)], [env.step(1), *starts(env)], exact=True)


def test_an_observation_type_that_varies_within_the_mix_is_refused(tmp_path):
    (tmp_path / "mix.toml").write_text('[[mix]]\nobservation_type = "symbolic"\n[[mix]]\nobservation_type = "image"')
    with pytest.raises(InputError, match="observation_type cannot vary"):
        make_env(tmp_path / "mix.toml")


def episode_length(env, action=0):
    env.reset(seed=0)
    return next(step for step in range(1, 1000) if np.any(env.step(action)[2:4]))


@pytest.mark.parametrize("task", ONE_AGENT_TASKS)
def test_an_ids_spec_has_its_tasks_step_limit(task):
    env, limit = gymnasium.make(f"taxi_il/{task}-v0"), load_domain(task).traits.step_limit
    assert env.spec.max_episode_steps == TimeAwareObservation(env).max_timesteps == limit
    assert domain_of(env).definition() == load_domain(task).definition()


@pytest.mark.parametrize(("task", "limit"), [("pickup3", None), ("pickup3", 7), ("pickup3", 200), ("general", 300)])
def test_max_episode_steps_is_the_length_of_an_idle_episode(task, limit):
    env_id, expected = f"taxi_il/{task}-v0", limit or 50
    given = {"max_episode_steps": limit} if limit else {}
    env = gymnasium.make(env_id, **given)
    assert episode_length(env) == episode_length(copy.deepcopy(env)) == domain_of(env).traits.step_limit == expected
    for envs in (
        gymnasium.make_vec(env_id, 1, **given),
        gymnasium.make_vec(env_id, 1, "sync", **given),
        make_vector_env(task, render_mode="ansi", **given),
    ):
        assert episode_length(envs, [0]) == expected


def test_a_good_policy_balances_past_the_tasks_limit():
    env, agent = gymnasium.make("taxi_il/cartpole-v0", max_episode_steps=600), load_agent("cartpole")
    env.reset(seed=0)
    assert eval_agent(env, agent, num_episodes=1) == [600]


def test_a_wrapper_cannot_lengthen_an_environment_that_has_its_own_limit():
    env = TimeLimit(make_env("pickup3"), 200)
    assert episode_length(env) == domain_of(env).traits.step_limit == 50


def test_a_stored_spec_without_a_limit_still_means_the_task():
    own = gymnasium.spec("taxi_il/pickup3-v0")
    stored = json.loads(own.to_json()) | {"entry_point": "taxi_il.environments:make_env", "max_episode_steps": None}
    assert upgrade_env_spec(stored) == json.loads(own.to_json())
    assert episode_length(gymnasium.make(type(own).from_json(json.dumps(stored)))) == 50


def starts(env, count=4):
    if isinstance(env, AECEnv):
        return [env.reset() or env.observe("player_0") for _ in range(count)]
    return [env.reset()[0] for _ in range(count)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("task", ["fleet2", "search3", "cartpole", "hanabi", "vector"])
def test_copies_of_an_unseeded_environment_draw_their_own_starts(task, duplicate):
    env = make_vector_env("pickup3", 2) if task == "vector" else make_env(task)
    assert not data_equivalence(starts(duplicate(env)), starts(duplicate(env)))
    env.reset()
    assert data_equivalence(starts(duplicate(env)), starts(env), exact=True)


def test_a_copy_of_a_seeded_environment_draws_the_same_starts():
    env = multi_taxi_v0.parallel_env(initial_seed=3)
    assert data_equivalence(starts(copy.deepcopy(env)), starts(env), exact=True)


@pytest.mark.parametrize("task", ["fleet2", "mixed3", "balance_beam", "cramped_room", "hanabi_small", "maps.toml"])
def test_a_pettingzoo_environments_state_is_an_array_in_its_space(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("maps.toml").write_text("num_taxis = 2\nfield_of_view = 1\nrandom_maps = {count = 3}")
    env, states = make_env(task), []
    with pytest.raises(InputError, match=r"call reset\(\) before state"):
        env.state()
    env.reset(seed=0)
    for step in range(2):
        states.append(env.state())
        if isinstance(env, AECEnv):
            env.step(np.flatnonzero(env.last()[0]["action_mask"])[-1])
        else:
            env.step(dict.fromkeys(env.agents, 1 + step))
    assert all(state in env.state_space for state in (*states, env.state()))
    assert not np.array_equal(*states)


def test_a_state_holds_every_observation_and_what_is_hidden():
    fleet, game, batch = make_env("fleet2"), make_env("hanabi"), make_batch("hanabi", 1, seed=0)
    obs, _ = fleet.reset(seed=0)
    assert fleet.state().tolist() == [*obs["taxi_0"], *obs["taxi_1"]]
    game.reset(seed=0)
    assert game.state().tolist() == batch.reset().flatten().tolist() + batch.latest.state.flatten().tolist()


def test_a_fleets_snapshot_is_multi_taxis_state():
    env = wrappers.FixedTaxiStartLocationsWrapper(make_env("fleet2"), 3, 3)
    env.reset(seed=0)
    assert env.unwrapped.snapshot().taxis[0].location == (3, 3)
