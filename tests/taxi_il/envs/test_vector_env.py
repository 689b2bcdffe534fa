import copy
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

from taxi_il import InputError, make_batch, make_env, make_vector_env
from taxi_il.utils import hardware

EXAMPLES = Path(__file__).parents[3] / "examples"
PICKUP3 = "taxi_il/pickup3-v0"
SEEDS = [5, 9, 2]


def random_actions(envs, obs, rng):
    legal = obs["action_mask"] if "action_mask" in getattr(obs, "keys", tuple)() else 1
    return (legal * (1 + rng.random((envs.num_envs, envs.single_action_space.n)))).argmax(-1)


def play(envs, steps=25, seed=SEEDS):
    """All that it returns, uncopied, so that an overwritten array would show. Of `info`, the final observations."""
    obs, rng = envs.reset(seed=seed)[0], np.random.default_rng(0)
    seen = [obs]
    for _ in range(steps):
        obs, reward, terminated, truncated, info = envs.step(random_actions(envs, obs, rng))
        truncated &= ~terminated  # TimeLimit sets both if an episode ends by itself on its last step
        seen.append((obs, reward, terminated, truncated, list(info.get("final_obs", ())), info.get("_final_obs")))
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            seen.append(obs := envs.reset(options={"reset_mask": ended})[0])
    return seen


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("task", "limit"), [("windy3", 7), ("cartpole", 12), ("pixels3", 7), ("search3", 7), ("courier", 7)]
)
def test_it_plays_as_gymnasiums_own_vector_of_single_environments(task, limit, mode):
    make_env(EXAMPLES / "courier.py")
    env_id = f"taxi_il/{task}-v0"
    ours = gymnasium.make_vec(env_id, 3, autoreset_mode=mode, max_episode_steps=limit)
    theirs = gymnasium.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=limit)
    assert not isinstance(ours, SyncVectorEnv)
    assert ours.metadata["autoreset_mode"] is mode
    for name in ("observation_space", "action_space", "single_observation_space", "single_action_space"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert data_equivalence(play(ours), play(theirs), exact=True)


def test_many_maps_and_mixed_observations(tmp_path):
    task = tmp_path / "maps.toml"
    task.write_text('step_limit = 4\nobservation_type = "mixed"\nfield_of_view = 1\nrandom_maps = {count = 3}')
    theirs = SyncVectorEnv([lambda: make_env(task)] * 3, autoreset_mode=AutoresetMode.SAME_STEP)
    assert data_equivalence(play(make_vector_env(task, 3, "SameStep")), play(theirs), exact=True)


def test_one_seed_gives_the_episodes_of_make_batch():
    envs, batch = gymnasium.make_vec(PICKUP3, 3, autoreset_mode="SameStep"), make_batch("pickup3", 3, seed=4)
    assert envs.reset(seed=4)[0].tolist() == batch.reset()[:, 0].tolist()
    for _ in range(60):
        assert envs.step([0, 1, 2])[0].tolist() == batch.step(torch.arange(3)[:, None]).obs[:, 0].tolist()
    assert gymnasium.make_vec(PICKUP3, 3).reset()[0].tolist() != gymnasium.make_vec(PICKUP3, 3).reset()[0].tolist()


def test_the_default_mode_suits_the_wrappers_and_their_statistics_are_right():
    envs = wrappers.RecordEpisodeStatistics(gymnasium.make_vec(PICKUP3, 3))
    wrapped = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.FlattenObservation(envs)))
    wrapped = wrappers.DictInfoToList(wrapped)
    wrapped.reset(seed=0)
    infos = [wrapped.step(np.zeros(3, int))[-1] for _ in range(101)]
    assert [step for step, info in enumerate(infos, 1) if "episode" in info[0]] == [50, 101]
    assert (list(envs.length_queue), list(envs.return_queue)) == ([50] * 6, [-50] * 6)


def test_a_partial_reset_leaves_the_other_worlds_and_their_streams_alone():
    envs = gymnasium.make_vec("taxi_il/windy3-v0", 3)
    before, _ = envs.reset(seed=0)
    untouched = copy.deepcopy(envs)
    after, _ = envs.reset(seed=1, options={"reset_mask": np.array([False, True, False])})
    assert (after == before).all(-1).tolist() == [True, False, True]
    for _ in range(110):
        assert envs.step([0, 1, 2])[0][::2].tolist() == untouched.step([0, 1, 2])[0][::2].tolist()


def test_with_a_render_mode_it_draws_each_world():
    envs = gymnasium.make_vec(PICKUP3, 2, render_mode="ansi")
    envs.reset(seed=0)
    assert len(set(envs.render())) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0, 5]), "from 0 to 4, not 5"),
        (lambda envs: envs.step([0, -1]), "from 0 to 4, not -1"),
        (lambda envs: envs.step([0.0, 1.0]), r"integers shaped \(2,\), not float64"),
        (lambda envs: envs.step(0), r"integers shaped \(2,\)"),
        (lambda envs: envs.reset(seed=-1), "a seed must be"),
        (lambda envs: envs.reset(seed=[1]), "one seed, or 2"),
        (lambda envs: envs.reset(options={"start": {}}), "'start' needs vectorization_mode"),
        (lambda envs: envs.reset(options={"reset_mask": [1, 0]}), "must be flags"),
        (lambda envs: [envs.step([0, 0]) for _ in range(51)], "world 0 has ended"),
        (lambda envs: make_vector_env("pickup3").step([0]), r"call reset\(\)"),
        (lambda envs: make_vector_env("fleet2"), "2 agents"),
        (lambda envs: make_vector_env("pickup3", 0), "num_envs must be"),
        (lambda envs: make_vector_env("pickup3", autoreset_mode="same"), "'NextStep', 'SameStep' or 'Disabled'"),
    ],
)
def test_a_mistake_is_named(call, message):
    envs = make_vector_env("pickup3", 2, "Disabled")
    envs.reset(seed=0)
    with pytest.raises(InputError, match=message):
        call(envs)


def test_the_stable_baselines3_example(capsys):
    pytest.importorskip("stable_baselines3")
    example = runpy.run_path(str(EXAMPLES / "sb3_ppo.py"))
    envs = example["SimulatorVecEnv"](PICKUP3, 2)
    envs.seed(0)
    start = envs.reset()
    for _ in range(50):
        obs, _, dones, infos = envs.step(np.zeros(2, int))
    assert dones.all()
    assert infos[0]["TimeLimit.truncated"]
    assert infos[0]["terminal_observation"][1:].tolist() == start[0, 1:].tolist() != obs[0, 1:].tolist()
    example["main"](steps=64, num_envs=2, episodes=2)
    assert {"sb3", "ours"} <= set(capsys.readouterr().out.split())


def test_it_collects_each_worlds_frames():
    envs = gymnasium.make_vec("taxi_il/cartpole-v0", 2, render_mode="rgb_array_list")
    envs.reset(seed=0)
    envs.step([0, 1])
    assert [np.shape(frames) for frames in envs.render()] == [(2, 120, 340, 3)] * 2


@pytest.mark.parametrize("render_mode", [None, "ansi"])
def test_a_mask_under_another_name_resets_nothing(render_mode):
    envs = gymnasium.make_vec(PICKUP3, 2, render_mode=render_mode)
    envs.reset(seed=0)
    untouched = copy.deepcopy(envs)
    with pytest.raises(InputError, match="name the option \"reset_mask\", not 'mask'"):
        envs.reset(options={"mask": np.array([True, False])})
    assert envs.step([0, 0])[0].tolist() == untouched.step([0, 0])[0].tolist()


@pytest.mark.parametrize(
    ("task", "num_envs", "render_mode"),
    [("pixels3", 10**6, None), ("pickup3", 4_096_000, None), ("pickup3", 10**6, "ansi")],
)
def test_more_environments_than_fit_in_memory_are_refused(task, num_envs, render_mode, monkeypatch):
    monkeypatch.setattr(hardware, "free_ram", lambda: 2 * 10**9)
    with pytest.raises(InputError, match=f"{num_envs:,} environments would take .* lower num_envs"):
        gymnasium.make_vec(f"taxi_il/{task}-v0", num_envs, render_mode=render_mode)
