"""A user's compiled domain: registering it, its files, and what the learners make of turns, masks and hidden state."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
import torch

from agents import ImitationConfig, PpoConfig, load_agent, train
from experts.registry import make_expert
from scripts import bc, evaluate, record
from taxi_il import InputError, eval_agent, make_batch, make_env, register_domain
from taxi_il.domains import registry
from taxi_il.evaluation import episodes
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.hardware import CPU
from tests.support.kernel_tour import EXAMPLE
from tests.support.toy_domains import Relay

QUICK = {"num_envs": 64, "horizon": 4, "n_timesteps": 16_000, "batch_size": 256, "width": 16, "eval_episodes": 200}
QUICK |= {"device": "cpu", "threads": 1}


@pytest.fixture
def relay(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry.DOMAINS, "relay", None)
    registry.DOMAINS.pop("relay")
    return register_domain(Relay)()


def first_move(agent):
    return agent({"player_0": {"observation": [0], "action_mask": [1, 1, 0]}})["player_0"]


def test_a_reward_on_the_other_players_turn_teaches_the_first_and_only_the_critic_sees_the_coin(relay):
    run = train(PpoConfig(task="relay", gamma=1.0, scale_rewards=False, learning_rate=0.03, **QUICK))
    agent = load_agent(run)
    assert first_move(agent) == 1
    assert set(eval_agent(relay.environment(), agent, num_episodes=30)) == {1, 11}
    assert 4.5 < read_metrics(run)[-1]["train_return"] < 7.5
    start = torch.tensor([[[0.0, 1, 1, 0]]]).expand(2, -1, -1)
    assert agent.model.value(start, torch.tensor([[[0.0]], [[1.0]]])).flatten().tolist() == pytest.approx(
        [1, 11], abs=1
    )


def test_the_shaped_reward_is_learned_from_only_when_asked_and_never_scored(relay):
    run = train(PpoConfig(task="relay", shape_rewards=True, **QUICK))
    assert load_agent(run / "last")({"observation": [0], "action_mask": [1, 1, 0]}) == 0
    assert 4 < read_metrics(run)[-1]["eval_return"] < 6


def test_a_teacher_may_read_the_hidden_state(relay):
    teacher, batch = make_expert(relay, "peeker", CPU), make_batch("relay", 50)
    batch.reset()
    assert torch.equal(teacher.act(teacher.view(batch.latest))[:, 0], batch.latest.state[:, 0, 0].long())
    with pytest.raises(InputError, match="reads the hidden state"):
        teacher({"observation": [0], "action_mask": [1, 1, 0]})


def test_a_callable_is_asked_only_about_the_player_whose_turn_it_is(relay):
    def teacher(obs):
        ((player, own),) = obs.items()
        return {player: 2 if own["action_mask"][2] else 1}

    run = train(ImitationConfig(task="relay", dagger=True, **QUICK | {"n_timesteps": 512}), expert=teacher)
    assert first_move(load_agent(run)) == 1
    assert set(episodes.evaluate(load_agent(run), relay, 30, seed=0).returns) == {1, 11}


def test_an_illegal_action_is_named_and_moves_no_world(relay):
    batch, env = make_batch("relay", 3), relay.environment()
    before = batch.reset().clone()
    with pytest.raises(
        InputError, match=r"in world 2, player_0's action 2 is not legal now; the legal ones are \[0, 1\]"
    ):
        batch.step(torch.tensor([[0, 0], [1, 2], [2, 2]]))
    assert torch.equal(batch.latest.obs, before)
    env.reset()
    with pytest.raises(InputError, match="player_0's action 2 is not legal"):
        env.step(2)
    assert env.agent_selection == "player_0"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "taxi"}, "one of taxi-il's own domains"),
        ({"kind": "other", "tasks": {"pickup3": {}}}, "'pickup3' is taken by the domain taxi"),
        ({"tasks": {"My Task": {}}}, "'My Task' cannot name"),
        ({"masks_actions": False}, "takes turns, so it needs masks_actions"),
        ({"state_size": 0}, "both `reveal` and `state_size`"),
        ({"world": Relay.world.newbyteorder().descr}, "come from record"),
    ],
)
def test_a_mistake_in_a_domain_is_named(relay, changes, message):
    with pytest.raises(InputError, match=message):
        register_domain(type("Mistaken", (Relay,), changes))()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("players = 3", 'add the line domain = "hanabi"'),
        ('domain = "cartpol"', "unknown domain 'cartpol'; did you mean 'cartpole'"),
        ('domain = "cartpole"\nstep_limt = 5', "did you mean 'step_limit'"),
        ('domain = "cartpole"\nstep_limit = 0', "step_limit: should be greater"),
        ('domain = "cartpole"\nformat_version = 2', "upgrade taxi-il"),
    ],
)
def test_a_bad_task_file_is_refused_with_its_name(tmp_path, text, message):
    (tmp_path / "short.toml").write_text(text)
    with pytest.raises(InputError, match=f"short.toml: .*{message}"):
        make_batch(tmp_path / "short.toml")


def test_a_task_file_names_its_domain(tmp_path):
    (tmp_path / "short.toml").write_bytes(b'\xef\xbb\xbf\r\ndomain = "CartPole "\r\nstep_limit = 1\r\n')
    batch = make_batch(tmp_path / "short.toml", 2)
    batch.reset()
    assert batch.step(torch.zeros(2, 1, dtype=torch.int64)).truncated.all()


def test_the_example_learns_from_its_file_and_its_checkpoint_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bc.main(["--dagger", "--task", f"{EXAMPLE}:courier_icy", "--threads", "1", "--device", "cpu"])
    evaluate.main(["--task", f"{EXAMPLE}:courier_icy", "--episodes", "500", "--json", "scores.json"])
    random, teacher, clone = json.loads(Path("scores.json").read_text())["policies"]
    assert random["failures"]["out_of_time"] > 100
    assert (teacher["name"], clone["solved"]["value"]) == ("shortest_way", 1)
    assert clone["steps_vs_expert"]["value"] < 0.2
    elsewhere = subprocess.run([sys.executable, evaluate.__file__, clone["name"]], capture_output=True, text=True)
    assert "unknown domain 'courier'" in elsewhere.stderr
    assert "--task FILE.py" in elsewhere.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("world.cell = rules.free", "world.cell = world.cel + rules.free", r"mine.py, line \d+, in start: .*cel"),
        ("row = rows[0]", "row = rows[1]", r"mine.py, line \d+, in observe: index 1 is out of bounds"),
        ("@compiled\ndef advance", "def advance", "advance needs the @compiled decorator"),
        (
            "[NUM_CELLS, NUM_CELLS, 2]",
            "[NUM_CELLS - 9, NUM_CELLS, 2]",
            "in entry 0, which is outside observation_space",
        ),
        ("    row[MASK + HANDLE] = world.cell == goal_of(world)", "", "left entry 7 of player 0's row unwritten"),
        ("        return False\n    if world", "        return 5\n    if world", "advance returned 5"),
        ("    best[HANDLE] = cell == goal", "", "the expert shortest_way flags no action"),
        ("compiled_expert(shortest_way)", "shortest_way", "wrapped in experts.compiled_expert"),
        ("masks_actions = True", "mask_actions = True", "did you mean `masks_actions`"),
        ("    world.is_loaded = False\n", "", r"mine.py, line \d+: start does not set all of world.is_loaded"),
        ("parcel = draw_below(world, ", "parcel = np.random.randint(", r"line \d+, in start: np.random"),
        ("out.reward[0] += 20", "out.reward[0] += np.random.rand()", r"line \d+, in advance: np.random"),
        ("draw_fraction(world) >=", "draw_below(9) >=", r"mine.py, line \d+, in advance: draw_below\(\) missing"),
        ("def start(rules: Any, ", "def start(", r"mine.py, line \d+: start should take \(rules, world\)"),
        ("out.reward[0] = -1", "out.reward[0] = np.nan", "advance paid nan"),
    ],
)
def test_a_mistake_in_a_kernel_is_found_before_it_is_compiled(tmp_path, right, wrong, message):
    assert right in EXAMPLE.read_text()
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text().replace(right, wrong))
    with pytest.raises(InputError, match=message):
        make_batch(tmp_path / "mine.py")


COUNTER = """
import random
import numpy as np
from gymnasium import spaces
from numpy.random import randint
from taxi_il import CompiledDomain, compiled, draw_below, record, register_domain

WEIGHTS, NAMES = np.array([200, 100], np.uint8), {{0: 1}}

def not_compiled(number):
    return number

@compiled
def start(rules, world):
    world.small, world.flag, world.seen[0] = 200, False, 0
    {start}

@compiled
def advance(rules, world, actions, out):
    {advance}
    return False

@compiled
def observe(rules, world, rows):
    rows[0, 0] = {observed}

@register_domain
class Counter(CompiledDomain):
    kind, tasks = "counter", {{"counter": {{"step_limit": 5}}}}
    world = record(flags="flag", small="u1", seen=("i4", (2,)))
    start, advance, observe = start, advance, observe
    observation_space, num_actions = spaces.Box(0, 255, (1,), np.uint8), 2
"""


@pytest.fixture
def counter(tmp_path, monkeypatch):
    """Makes the environment of a small domain, with one line of each function given."""
    monkeypatch.setattr(registry, "DOMAINS", dict(registry.DOMAINS))

    def make(start="pass", advance="pass", observed="0"):
        (tmp_path / "counter.py").write_text(COUNTER.format(start=start, advance=advance, observed=observed))
        return make_env(tmp_path / "counter.py")

    yield make
    gymnasium.registry.pop("taxi_il/counter-v0", None)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({"observed": "305"}, "line 25, in observe: 305 does not fit in uint8"),
        ({"observed": "world.small + 105"}, "line 25, in observe: 305 does not fit in uint8"),
        ({"observed": "WEIGHTS[0] + WEIGHTS[1]"}, "line 25, in observe: 300 does not fit in uint8"),
        ({"advance": "world.small += 20"}, "line 20, in advance: 260 does not fit in uint8"),
        ({"advance": "world.flg = True"}, "line 20, in advance: the record has no field 'flg'"),
        ({"advance": "world.seen[1] += 1", "observed": "world.seen[1]"}, "start does not set all of world.seen"),
        ({"advance": "out.reward[0] = world.flag - world.flag + world.seen[2]"}, "line 20, in advance: index 2"),
        ({"advance": "if world.steps > 999: world.small = randint(9)"}, "line 20, in advance: np.random"),
        ({"start": "world.small = random.randrange(9)"}, "line 16, in start: np.random and random"),
        ({"advance": "world.small = [1, 2][actions[0]]"}, "line 20: Numba cannot compile this: .*may not create lists"),
        ({"start": "world.small = np.zeros(3)[0]"}, "line 16: Numba cannot compile this: .*may not create lists"),
        ({"advance": "world.small = NAMES[0]"}, "line 20: Numba cannot compile this: .*'NAMES'"),
        ({"observed": "not_compiled(1)"}, "line 25: Numba cannot compile this: .*'not_compiled'"),
        ({"advance": "import math"}, "line 20: Numba cannot compile this"),
        ({"advance": "if world.steps > 999: draw_below(9)"}, "line 20: Numba cannot compile this"),
    ],
)
def test_what_compiled_code_would_get_wrong_is_refused_in_one_line(counter, lines, message):
    with pytest.raises(InputError, match=message) as caught:
        counter(**lines)
    assert "\n" not in str(caught.value)
    assert "counter.py, line" in str(caught.value)
    assert "counter" not in registry.DOMAINS


def test_the_trial_computes_as_compiled_code_does(counter):
    sign = "(world.small > 0) - (draw_below(world, 2) > 5)"
    env = counter(advance=f"world.small = (world.small * 300) // 400 + ({sign})", observed="world.small + ~world.flag")
    assert [env.reset(seed=0)[0].item(), env.step(0)[0].item()] == [201, 152]


def test_rules_that_read_the_step_limit_are_not_played_past_it(counter):
    counter(observed="rules.step_limit - world.steps")
    env = gymnasium.make("taxi_il/counter-v0", max_episode_steps=9)
    env.reset(seed=0)
    assert [env.step(0)[0].item() for _ in range(5)] == [4, 3, 2, 1, 0]
    with pytest.raises(InputError, match="depend on its step_limit of 5"):
        env.step(0)


def test_a_copy_of_a_domains_file_does_not_meet_the_originals_cached_kernels(tmp_path):
    make_batch(EXAMPLE, 1).reset()
    (tmp_path / "copied.py").write_text(EXAMPLE.read_text())
    program = "import taxi_il; taxi_il.make_batch('copied.py', 1).reset()"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_the_examples_demonstrations_are_recorded_and_cloned(tmp_path):
    pytest.importorskip("minari", reason="needs the minari extra")
    record.main(["--task", str(EXAMPLE), "--episodes", "300", "--out", str(tmp_path / "demos"), "--device", "cpu"])
    run = train(ImitationConfig(demonstrations=tmp_path / "demos", out=tmp_path / "run", device="cpu", threads=1))
    assert read_metrics(run)[-1]["eval_solved"] > 0.8
