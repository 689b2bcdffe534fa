import io
import zipfile
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from agents import load_agent, train
from experts import BfsAgent
from scripts import bc
from taxi_il import make_batch
from taxi_il.core.policy import RandomPolicy
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import load_domain
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.runs import write_task
from tests.support.toy_envs import Flash, Masked, Quiz, Relay, imitation

OBS = np.array([[0, 0, 2, 2, 0], [0, 1, 2, 2, 0], [1, 1, 2, 2, 0], [4, 4, 0, 1, 0], [4, 3, 0, 1, 0]])
ACTIONS = np.array([2, 0, 4, 3, 1])
FLAGS = np.array([0, 0, 1, 0, 1])


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture
def read(tmp_path, task):
    def read(arrays, on=task):
        np.savez(tmp_path / "data.npz", **arrays)
        domain = DomainRef().resolve(on) if callable(on) else load_domain(on)
        return Demonstrations.open(tmp_path / "data.npz").steps_for(domain)

    return read


def cloned(tmp_path, arrays, make_env, **settings):
    np.savez(tmp_path / "data.npz", **arrays)
    config = imitation(tmp_path / "run", demonstrations=tmp_path / "data.npz", updates_per_iteration=60, **settings)
    config = type(config)(**{name: value for name, value in config.given().items() if name != "expert"})
    return train(config, make_env=make_env)


@pytest.mark.parametrize(
    ("arrays", "lengths"),
    [
        ({"observations": OBS, "actions": ACTIONS}, None),
        ({"obs": OBS[:, None].astype(np.float32), "acts": ACTIONS[:, None].astype(float)}, None),
        ({"Observations": OBS[[0, 1, 2, 3, 4, 0]].astype(">u2"), "actions": ACTIONS, "infos": [{}] * 5}, None),
        ({"obs": OBS, "acts": ACTIONS, "episode_starts": [1, 0, 0, 1, 0]}, [3, 2]),
        ({"obs": OBS, "acts": ACTIONS, "terminations": [0, 1, 0, 0, 0], "truncations": [0, 0, 1, 0, 0]}, [2, 1, 2]),
        ({"obs": OBS[[0, 1, 2, 0, 3, 4, 0]], "acts": ACTIONS, "dones": FLAGS.astype(float)}, [3, 2]),
        ({"obs": OBS[[0, 1, 2, 0, 3, 4, 0]], "acts": ACTIONS, "indices": [3]}, [3, 2]),
        ({"obs": OBS, "acts": ACTIONS, "episode_lengths": [1, 4]}, [1, 4]),
    ],
)
def test_the_usual_ways_to_save_steps_are_read_alike(read, arrays, lengths):
    steps = read(arrays)
    assert (steps.obs.dtype, steps.obs[:, 0].tolist()) == (torch.int32, OBS.tolist())
    assert steps.labels[:, 0].nonzero()[:, 1].tolist() == ACTIONS.tolist()
    assert steps.episode_lengths == lengths


def changed(array, place, value):
    array = array.astype(float)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"observations": OBS[:, :4]}, r"observations is shaped \(5, 4\), but should be \(steps, 5\)"),
        ({"actions": OBS}, r"actions is shaped \(5, 5\), but should be \(steps,\)"),
        ({"actions": ACTIONS[:2]}, r"observations is shaped \(5, 5\) and actions \(2,\)"),
        ({"actions": changed(ACTIONS, 3, 5)}, "actions holds 5.0 at step 3, outside the range 0 to 4"),
        ({"actions": ACTIONS - 1}, "actions holds -1 at step 1"),
        ({"actions": ACTIONS / 2}, "actions holds 1.5 at step 3, which is not a whole number"),
        ({"observations": changed(OBS, (2, 1), np.nan)}, r"nan at step 2, entry \[1\], which is not a finite"),
        ({"observations": changed(OBS, (2, 1), 2**32)}, r"step 2, entry \[1\], outside the range 0 to 4"),
        ({"observations": -OBS}, "outside the range 0 to 4"),
        ({"observations": np.array([{}] * 5)}, "observations holds pickled Python objects"),
        ({"actions": np.array(list("nsewp"))}, "actions holds <U1 values, not numbers"),
        ({"observations": OBS[:0], "actions": ACTIONS[:0]}, "no step to learn from"),
        ({"actions": 3}, "actions is a single number"),
        ({"obs": OBS}, "holds both observations and obs"),
        ({"dones": FLAGS[:3]}, r"dones is shaped \(3,\), but should be \(5,\)"),
        ({"episode_lengths": [2, 2]}, "adds up to 4, but there are 5 actions"),
        ({"alive": 0 * FLAGS}, "no agent acts"),
    ],
)
def test_data_that_does_not_fit_is_named(read, arrays, message):
    with pytest.raises(InputError, match=rf"data\.npz.*{message}"):
        read({"observations": OBS, "actions": ACTIONS} | arrays)


def saved(save=np.savez, *arrays, **named):
    content = io.BytesIO()
    save(content, *arrays, **named)
    return content.getvalue()


def with_huge_headers():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in ("observations.npy", "actions.npy"):
            with archive.open(name, "w") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (10**13,)})
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an .npz file"),
        (saved(np.save, OBS), "not an .npz file"),
        (saved(observations=OBS, actions=ACTIONS)[:-40], "truncated or damaged"),
        (saved(observations=OBS, actions=ACTIONS).replace(ACTIONS.tobytes(), bytes(40)), "truncated or damaged"),
        (saved(np.savez, OBS, ACTIONS), "no array named observations; it holds arr_0, arr_1"),
        (with_huge_headers(), "would take .* GB"),
    ],
    ids=["empty", "npy", "cut", "zeroed", "unnamed", "huge"],
)
def test_a_bad_file_gets_one_line_and_makes_no_run(tmp_path, task, content, message):
    (tmp_path / "data.npz").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"^error: .*data\.npz: .*{message}.*$"):
        bc.main(["--demonstrations", str(tmp_path / "data.npz"), "--task", task, "--out", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def test_the_environment_must_be_named_but_not_again_on_a_resume(tmp_path):
    obs = np.random.default_rng(0).uniform(-0.2, 0.2, (200, 4))
    np.savez(tmp_path / "data.npz", observations=obs, actions=obs[:, 2] > 0)
    words = ["--demonstrations", str(tmp_path / "data.npz"), "--out", str(tmp_path / "run"), "--device", "cpu"]
    with pytest.raises(SystemExit, match="does not name its environment; name it with --task or --env-id"):
        bc.main(words)
    bc.main([*words, "--env-id", "CartPole-v1", "--n-timesteps", "1", "--eval-episodes", "1"])
    bc.main([*words, "--resume", "--n-timesteps", "2000"])
    assert [row["expert_labels"] for row in read_metrics(tmp_path / "run")[1:]] == [180, 180]
    agent = load_agent(tmp_path / "run/last.safetensors")
    assert [agent(np.float32([0, 0, angle, 0])) for angle in (-0.1, 0.1)] == [0, 1]


@pytest.mark.parametrize("name", ["fleet2", "hanabi_small", "cramped_room"])
def test_a_batchs_steps_and_the_environments_observations_give_the_same_rows(read, name):
    batch, codec, frames = make_batch(name, num_envs=3), load_domain(name).codec, []
    batch.reset()
    for _ in range(4):
        obs, alive = batch.latest.obs.clone(), batch.latest.alive.clone()
        actions = RandomPolicy(codec, len(frames)).act(obs)
        frames.append((obs, alive, actions, batch.step(actions).ended.clone()))
    obs, alive, actions, ended = map(torch.stack, zip(*frames, strict=True))
    steps = read({"obs": obs, "actions": actions, "ended": ended}, name)
    assert torch.equal(steps.obs, obs.transpose(0, 1).flatten(0, 1))
    assert torch.equal(steps.acts, alive.transpose(0, 1).flatten(0, 1))
    assert torch.equal(steps.labels.nonzero()[:, -1], actions.transpose(0, 1)[alive.transpose(0, 1)])
    assert {4, 8, 12} <= set(np.cumsum(steps.episode_lengths))

    by_name = {}
    for agent, player in enumerate(codec.agents):
        seen = [codec.decode_one(agent, rows[agent]) for rows in obs[:, 0].numpy()]
        parts = {f"/{key}": [one[key] for one in seen] for key in seen[0]} if isinstance(seen[0], dict) else {"": seen}
        by_name |= {f"obs/{player}{key}": part for key, part in parts.items()}
        by_name[f"actions/{player}"] = actions[:, 0, agent]
    named = read(by_name, name)
    assert torch.equal(named.obs, steps.obs[:4]) and torch.equal(named.labels, steps.labels[:4])


def stacked(envs, mode, steps=120):
    """Random play as a user would save it, and each world's episodes as lists of the rows in which it acted."""
    obs, rows, is_resetting = envs.reset(seed=0)[0], [], np.zeros(envs.num_envs, bool)
    episodes = [[[]] for _ in range(envs.num_envs)]
    envs.action_space.seed(0)
    for step in range(steps):
        actions = envs.action_space.sample()
        following, _, terminated, truncated, _ = envs.step(actions)
        rows.append((obs, actions, terminated, truncated))
        ended = terminated | truncated
        for world in np.flatnonzero(~is_resetting):
            episodes[world][-1].append((step, world))
            episodes[world] += [[]] if ended[world] else []
        is_resetting = ended & (mode is AutoresetMode.NEXT_STEP)
        resets_now = mode is AutoresetMode.DISABLED and ended.any()
        obs = envs.reset(options={"reset_mask": ended})[0] if resets_now else following
    names = "observations", "actions", "terminations", "truncations"
    arrays = dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))
    return arrays, [episode for world in episodes for episode in world if episode]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["pickup3", "cartpole", "Pendulum-v1"])
def test_a_vector_environments_steps_are_read_without_its_resets(read, name, mode):
    if name == "Pendulum-v1":
        on = partial(gymnasium.make, name, max_episode_steps=17)
        envs = gymnasium.vector.SyncVectorEnv([on] * 3, autoreset_mode=mode)
    else:
        on, envs = name, gymnasium.make_vec(f"taxi_il/{name}-v0", 3, autoreset_mode=mode)
    arrays, episodes = stacked(envs, mode)
    steps, acted = read(arrays, on), tuple(np.concatenate(episodes).T)
    assert steps.episode_lengths == [len(episode) for episode in episodes]
    assert np.array_equal(steps.obs[:, 0], arrays["observations"][acted])
    taken = steps.labels[:, 0] if name == "Pendulum-v1" else steps.labels[:, 0].nonzero()[:, 1]
    assert np.array_equal(taken, arrays["actions"][acted])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_observations_that_hide_the_autoreset_mode_need_it_named(read, mode):
    arrays, episodes = stacked(gymnasium.vector.SyncVectorEnv([Quiz] * 2, autoreset_mode=mode), mode)
    with pytest.raises(InputError, match='only resets the world; add autoreset_mode="NextStep"'):
        read(arrays, Quiz)
    with pytest.raises(InputError, match="autoreset_mode should be a mode's value, as text: one of NextStep"):
        read(arrays | {"autoreset_mode": mode}, Quiz)
    assert read(arrays | {"autoreset_mode": mode.value}, Quiz).episode_lengths == list(map(len, episodes))


def test_players_in_turn_need_no_axis_but_must_play_legally(read):
    obs = make_batch("hanabi_small", num_envs=4).reset()[:, 0]
    size = load_domain("hanabi_small").codec.action_space.size
    arrays = {"obs/observation": obs[:, :-size], "obs/action_mask": obs[:, -size:]}
    steps = read(arrays | {"actions": obs[:, -size:].argmax(-1)}, "hanabi_small")
    assert torch.equal(steps.obs[:, 0], obs) and steps.acts.tolist() == [[True, False]] * 4
    with pytest.raises(InputError, match="at step 0, which player_0's action mask rules out"):
        read(arrays | {"actions": obs[:, -size:].argmin(-1)}, "hanabi_small")
    with pytest.raises(InputError, match=rf"is shaped \(5, 5\), but should be \(steps, 2, {obs.shape[1]}\)"):
        read({"obs": OBS, "actions": ACTIONS}, "hanabi_small")


def test_a_tasks_images_become_the_features_that_its_simulator_draws(read):
    batch, domain = make_batch("pixels3", num_envs=2), load_domain("pixels3")
    images = batch.reset()
    steps = read({"obs": images[:, 0].float(), "actions": BfsAgent("pixels3").act(batch.latest.state)}, "pixels3")
    assert torch.equal(domain.features["pixels"].preprocessor(domain, torch.device("cpu"))(steps.obs), images)


def test_continuous_actions_are_cloned_from_nested_observations(tmp_path):
    space = spaces.Dict({"cue": spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(0, 1, (1,))])})
    cues = np.arange(40) % 2 + 5
    arrays = {"obs/cue/0": cues, "obs/cue/1": np.zeros(40), "actions": np.where(cues == 5, -1.0, 1.5)}
    run = cloned(tmp_path, arrays, lambda: Quiz(space, spaces.Box(-2, 2, (1,))))
    agent = load_agent(run / "last.safetensors")
    assert [agent({"cue": (cue, np.float32([0]))})[0] for cue in (5, 6)] == pytest.approx([-1, 1.5], abs=0.3)


def test_tuples_may_be_one_array_and_actions_may_start_anywhere(read):
    space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=1)])
    steps = read({"obs": [(0, 3), (1, 1)], "acts": [-1, 0]}, lambda: Quiz(space, spaces.Discrete(2, start=-1)))
    assert steps.obs[:, 0].tolist() == [[1, 0, 0, 0, 1], [0, 1, 1, 0, 0]]
    assert steps.labels[:, 0].tolist() == [[True, False], [False, True]]


def test_floats_past_an_environments_bounds_get_a_warning_but_such_actions_are_refused(read):
    with pytest.warns(UserWarning, match=r"observations holds 9.0 at step 0, entry \[0\]"):
        read({"obs": [[9.0, 0, 0, 0]], "acts": [0]}, lambda: gymnasium.make("CartPole-v1"))
    with pytest.raises(InputError, match=r"observations holds 9.0"):  # our kernels would read it
        read({"obs": [[9.0, 0, 0, 0]], "acts": [0]}, "cartpole")
    with pytest.raises(InputError, match=r"actions holds 3.0 .* outside the range -2.0 to 2.0"):
        read({"obs": [[1.0, 0, 0]], "acts": [3.0]}, lambda: gymnasium.make("Pendulum-v1"))


def test_masks_come_from_their_array_or_are_done_without(read):
    arrays = {"obs": np.zeros((50, 1)), "acts": np.full(50, 2)}
    steps = read(arrays | {"action_mask": [[0, 0, 1]] * 50}, lambda: Masked("info"))
    assert steps.obs[:, 0].tolist() == [[0, 0, 0, 1]] * 50
    with pytest.warns(UserWarning, match="hold no action_mask"):
        masks = read(arrays, lambda: Masked("info")).obs[:, 0, 1:]
    assert masks[:, 2].all() and 0 < masks[:, 0].mean() < 1


def test_an_agent_that_has_left_is_not_read(tmp_path):
    cues, alive = np.arange(80).reshape(2, 40).T // 3 % 2, np.arange(40)[:, None] % 4 < [2, 4]
    arrays = {"obs/0": cues, "obs/1": np.where(alive, 0, np.nan), "actions": np.where(alive, cues, -1), "alive": alive}
    arrays["dones"] = np.arange(40)[:, None] % 4 == [1, 3]
    run = cloned(tmp_path, arrays, Relay, memory=4, holdout=0)
    assert (read_metrics(run)[-1]["expert_labels"], read_metrics(run)[-1]["eval_return"]) == (60, 6)


def test_memory_needs_the_episodes_and_then_recalls_their_cues(tmp_path):
    cues = np.arange(20) % 2
    arrays = {"obs": np.outer(2 * cues - 1, [1, 0, 0]).ravel(), "acts": np.outer(cues, [0, 0, 1]).ravel()}
    with pytest.raises(InputError, match="memory needs to know where episodes begin"):
        cloned(tmp_path, arrays, Flash, memory=8)
    run = cloned(tmp_path, arrays | {"dones": np.arange(60) % 3 == 2}, Flash, memory=8, eval_episodes=16)
    assert read_metrics(run)[-1]["eval_return"] == 1


def test_several_discrete_choices_are_cloned(tmp_path):
    cues, answers = np.arange(40) % 2, np.array([[2, 0], [1, 3]])
    make_env = partial(Quiz, spaces.Discrete(2), spaces.MultiDiscrete([3, 4]))
    agent = load_agent(cloned(tmp_path, {"observations": cues, "actions": answers[cues]}, make_env))
    assert [agent(cue).tolist() for cue in (0, 1)] == answers.tolist()
