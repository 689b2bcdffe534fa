import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig, train
from scripts import bc, main, ppo_finetune
from scripts.record import RecordConfig
from taxi_il.evaluation.config import EvaluateConfig
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.command import parse
from tests.support.runs import after_iteration, assert_same_run, flags_of, tiny, write_task

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_command_shortens_the_threads_spin_before_torch_loads(monkeypatch):
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    program = (
        "import os, sys, agents; from scripts import bc; "
        "agents.train = lambda config: print(os.environ['GOMP_SPINCOUNT'], 'torch' in sys.modules); bc.main([])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split() == ["2000", "False"]


def test_a_count_may_have_an_exponent():
    assert parse(PpoConfig, ["--n-timesteps", "2.5e6", "--task", "1e3"]).given() == {
        "n_timesteps": 2_500_000,
        "task": "1e3",
    }
    with pytest.raises(ValueError, match="fractional part"):
        parse(PpoConfig, ["--n-timesteps", "1.25e1"])


def test_the_lunar_lander_command_parses_as_typed_and_names_nothing_else():
    typed = (
        "--env_id=LunarLander-v3 --horizon=2048 --n_timesteps=1000000 --learning_rate=0.0003 --batch_size=64 "
        "--entropy_coef=0.0 --n_envs 1"
    )
    assert parse(PpoConfig, typed.split()).given() == {
        "env_id": "LunarLander-v3",
        "horizon": 2048,
        "n_timesteps": 1_000_000,
        "learning_rate": 0.0003,
        "batch_size": 64,
        "entropy_coef": 0.0,
        "num_envs": 1,
    }


def test_switches_lists_positionals_and_renamed_flags_parse():
    given = parse(ImitationConfig, ["--no_dagger", "--seeds", "0", "1", "--out=a_b=c", "--features", "None"]).given()
    assert given == {"dagger": False, "seeds": (0, 1), "out": Path("a_b=c"), "features": None}
    config = parse(EvaluateConfig, ["my_run", "--json", "t.json", "bfs"])
    assert (config.policies, config.json_file) == (("my_run", "bfs"), Path("t.json"))


@pytest.mark.parametrize("kind", [ImitationConfig, PpoConfig, FinetuneConfig, RecordConfig])
def test_the_help_lists_every_setting(kind, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        parse(kind, ["--help"])
    shown = capsys.readouterr().out
    only_in_files = {"task_definition", "task_definition_of", "python_arguments"}
    assert all(f"--{name.replace('_', '-')}" in shown for name in kind.model_fields.keys() - only_in_files)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bcc", "unknown command 'bcc'; did you mean 'bc'"),
        ("bc --learning-rat 1", "unknown flag '--learning-rat'; did you mean '--learning-rate'"),
        ("bc -x", "unknown flag '-x'"),
        ("bc dagger", "'dagger' follows no flag"),
        ("bc --dagger=maybe", "--dagger"),
        ("bc --horizon", "--horizon: expected one argument"),
        ("bc --horizon many", "horizon: should be a valid integer"),
        ("bc --horizon 0", "horizon: should be greater than or equal to 1"),
        (f"bc --horizon {10**400}", "horizon: should be less than"),
        ("bc --seed -1", "seed: should be greater than or equal to 0"),
        ("bc --seeds", "--seeds: expected at least one"),
        ("bc --expert human", "expert: should be 'bfs', 'planner', 'optimal'"),
        ("bc --task pikup3", "did you mean 'pickup3'"),
        ("bc --task gone.toml", "cannot read gone.toml"),
        ("bc --config gone.json", "cannot read gone.json"),
        ("bc --config .", "cannot read"),
        ("bc --env-id CartPole-v1", "no built-in expert; use `taxi-il ppo`"),
        ("ppo --task CartPole-v1", "give it as --env-id"),
        ("ppo --gamma nan", "gamma: should be"),
        ("ppo --device gpu", "device: should be 'auto', 'cpu' or 'cuda'"),
        ("ppo --env-id Nothing-v0", "cannot make the environment 'Nothing-v0'"),
        ("ppo --env-id CartPole-v1 --features routes", "features: should be 'flat' or 'pixels', not 'routes'"),
        (f"ppo --env-id CartPole-v1 --out {shlex.quote(__file__)}", "cannot write in"),
        ("ppo-finetune", "make one with `taxi-il bc --dagger --task pickup3`"),
        ("ppo-finetune --env-id CartPole-v1", "--init"),
        ("record", "out: is missing"),
        ("record --out data --episodes 0", "episodes: should be greater than or equal to 1"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_gets_one_short_line_and_writes_nothing(command, message, tmp_path, capsys):
    # Python prints an exit's text on stderr, and exits with 1.
    with pytest.raises(SystemExit) as stopped:
        main.main(shlex.split(command))
    line = stopped.value.code
    assert line.startswith("error: ") and message in line
    assert "\n" not in line and len(line) < 300
    assert capsys.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def test_help_imports_neither_torch_nor_numba():
    program = """
import contextlib, sys
from scripts.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {"torch", "numba"} & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("usage: taxi-il") == len(main.COMMANDS)


def test_fine_tuning_takes_the_default_dagger_run_and_its_task():
    bc.main(flags_of(tiny("dagger", n_timesteps=32)))
    ppo_finetune.main(flags_of(tiny("ppo_finetune", n_timesteps=32)))
    clone, tuned = (read_metrics(Path("checkpoints/pickup3", name)) for name in ("dagger", "ppo_finetune"))
    assert tuned[0]["eval_return"] == max(row["eval_return"] for row in clone)
    assert tuned[-1]["steps"] == 32


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_a_command_that_finishes_the_run(number, tmp_path, capsys):
    task, handler = write_task(tmp_path), signal.getsignal(number)
    words = flags_of(tiny("dagger", task=task, out="my run", overwrite=True))
    with after_iteration(3, lambda: signal.raise_signal(number)), pytest.raises(SystemExit, match=r"^130$"):
        main.main(["bc", *words])
    notice, command = capsys.readouterr().err.splitlines()[-2:]
    assert notice == "stopped at step 96 and saved my run/last.safetensors. To continue:"
    assert signal.getsignal(number) == handler

    program, *words = shlex.split(command)
    assert program == "taxi-il"
    main.main(words)
    assert_same_run(tmp_path / "my run", train(tiny("dagger", task=task, out=tmp_path / "unbroken")))


def test_a_script_killed_with_sigkill_resumes_to_the_same_weights(tmp_path):
    # With no schedule the budget changes no weight, so the child can have one that it will never reach.
    settings = {"task": write_task(tmp_path), "anneal_learning_rate": False}
    words = flags_of(tiny("bc", out=tmp_path / "killed", n_timesteps=10**12, **settings))
    with subprocess.Popen([sys.executable, ROOT / "scripts/bc.py", *words], stderr=subprocess.PIPE, text=True) as child:
        reached = any(line.startswith("Step 128 ") for line in child.stderr)
        child.kill()
    assert reached and child.returncode == -signal.SIGKILL

    budget = read_metrics(tmp_path / "killed")[-1]["steps"] + 128
    bc.main([*words, "--resume", "--n-timesteps", str(budget)])
    assert_same_run(tmp_path / "killed", train(tiny("bc", out=tmp_path / "unbroken", n_timesteps=budget, **settings)))
