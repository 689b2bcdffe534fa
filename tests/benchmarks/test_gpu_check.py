"""`make gpu-check`, rehearsed on the CPU, and the ways in which its steps fail."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from benchmarks.gpu_check import plan, steps
from benchmarks.gpu_check.schedule import FIGURES, LOG, Stage, run_stages
from taxi_il.domains.registry import DOMAINS, load_domain
from taxi_il.sim import kernels
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.utils.errors import InputError
from tests.support.fake_gpus import two_gpus

ROOT = Path(__file__).parents[2]


def rows_in(out):
    return [json.loads(line) for line in (out / FIGURES).read_text().splitlines()]


def statuses_in(out):
    return {row["step"]: row["status"] for row in rows_in(out) if "status" in row}


def make(*words, cwd=ROOT, **environment):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | environment
    command = ["make", "--file", ROOT / "Makefile", "gpu-check", *words]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_rehearsal_takes_every_step_and_writes_its_figures(tmp_path):
    # On a CPU, compiling the networks would take a minute. The hour allows for kernels that are not yet cached.
    flags = "FLAGS=--rehearse --processes 1 --seconds 3600"
    result = make(flags, OUT=str(tmp_path), TORCHDYNAMO_DISABLE="1")
    assert result.returncode == 0, (tmp_path / LOG).read_text() + result.stderr
    on_a_gpu = [name for stage in plan.stages(plan.FULL, tmp_path, 1) for name in stage.steps]
    assert statuses_in(tmp_path) == dict.fromkeys(on_a_gpu, "passed")

    def steps_with(figure):
        return {row["step"] for row in rows_in(tmp_path) if row.get(figure)}

    assert steps_with("matching_steps") == {f"compare {task}" for task in plan.SIMULATED}
    assert steps_with("simulator") == {f"simulate {task}" for task in plan.SIMULATED}
    assert steps_with("dagger") == steps_with("ppo") == {f"trainers, {mode}" for mode in plan.MODES}
    assert steps_with("finetuning") == {f"{task} beside the CPU" for task in plan.MAIN_TASKS}
    assert steps_with("whole_seconds") == steps_with("mean_steps") == {"train pickup3", "train fleet4"}
    assert steps_with("outcome") == {"gpu tests"}
    assert {path.name for path in tmp_path.iterdir()} == {FIGURES, LOG}


def test_steps_that_get_no_time_fail_the_command(tmp_path):
    result = make("FLAGS=--rehearse --seconds 0.001", OUT=str(tmp_path))
    assert result.returncode != 0
    assert "train fleet4" in result.stderr
    assert statuses_in(tmp_path)["train fleet4"] == "overran"


def test_make_installs_nothing_and_prefers_the_checkouts_environment(tmp_path):
    def commands():
        return make("--dry-run", "--no-print-directory", cwd=tmp_path, OUT="").stdout.split()

    assert commands() == [str(Path(sys.executable).with_name("python")), "-m", "benchmarks.gpu_check"]
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").touch()
    assert commands() == [".venv/bin/python", "-m", "benchmarks.gpu_check"]


def test_planning_leaves_cuda_alone_so_that_forked_steps_can_use_it():
    program = """
import pathlib, sys, torch
torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = lambda: sys.exit("torch was asked")
from benchmarks.gpu_check import __main__, plan
plan.stages(plan.FULL, pathlib.Path(), None)
print("numba.cuda" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "False\n"


def test_every_domain_is_compared_and_with_both_of_its_step_kernels():
    domains = [load_domain(task) for task in plan.SIMULATED]
    assert {domain.kind for domain in domains} >= {
        kind for kind, domain in DOMAINS.items() if domain.__module__.startswith("taxi_il.")
    }
    largest = {}
    for domain in domains:
        most = steps.worlds_within(domain, steps._CHECKED_BYTES)
        largest[domain.kind] = max(largest.get(domain.kind, 0), *steps._capped(plan.FULL.checked_worlds, most))
    del largest["mapf"]  # its maps are too large to be compiled in, so it has one step kernel
    assert min(plan.FULL.checked_worlds) < SPECIALISE_FROM <= min(largest.values())


def test_a_comparison_fails_where_the_worlds_differ(monkeypatch):
    domains, rows = iter([load_domain("windy3"), load_domain("pickup3")]), []
    monkeypatch.setattr(steps, "worlds_within", lambda *_: 64)
    monkeypatch.setattr(
        type(load_domain("pickup3")),
        "observed_batch",
        lambda _, *arguments, seed: next(domains).training_batch(*arguments, seed),
    )
    with pytest.raises(InputError, match="differs from the CPU's"):
        steps.compare_with_cpu("pickup3", "cpu", [64], 16, rows.append)
    assert rows == []


@pytest.mark.parametrize("goal", [steps.Goal(0.999, 100), steps.Goal(0, 0.993)])
def test_a_policy_short_of_its_goal_fails_with_its_figures_written(goal, tmp_path):
    rows = []
    with pytest.raises(steps.CheckFailed, match="short of"):
        steps.train_and_score("pickup3", "cpu", plan.REHEARSAL.training, 20, goal, tmp_path, rows.append)
    assert rows[-1]["steps_over_expert"] > 1


def test_the_cpu_simulator_is_not_timed_in_the_gpus_name(monkeypatch):
    two_gpus(monkeypatch)
    monkeypatch.setattr(kernels, "has_cuda_kernels", lambda: False)
    with pytest.raises(InputError, match="numba-cuda is not installed"):
        steps.time_simulator("pickup3", "cuda", [4], 0.001, print)


@pytest.mark.parametrize(
    ("body", "outcome", "status"),
    [("pass", "passed", "passed"), ("assert False", "failed", "failed"), ("pytest.skip()", "skipped", "failed")],
)
def test_the_gpu_tests_pass_only_by_running(body, outcome, status, tmp_path):
    path = tmp_path / "test_one.py"
    path.write_text(f"import pytest\n\n@pytest.mark.gpu\ndef test_it():\n    {body}\n")
    run_stages([Stage({"tests": partial(steps.run_tests, path, "cuda", 1)}, 1)], 60, tmp_path)
    assert rows_in(tmp_path)[0]["outcome"] == outcome
    assert statuses_in(tmp_path) == {"tests": status}


def succeed(record):
    record({"figure": 1})


def fail(record):
    raise RuntimeError("out of order")


def crash(record):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(record):
    record({"child": subprocess.Popen(["sleep", "60"]).pid})
    time.sleep(60)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("at_once", [1, 4])
def test_a_step_that_fails_or_overruns_is_recorded_and_the_next_one_runs(at_once, tmp_path):
    first = Stage({"fails": fail, "crashes": crash, "hangs": hang}, 1, at_once)
    unmet = run_stages([first, Stage({"last": succeed}, 3)], 8, tmp_path)
    assert sorted(unmet) == ["crashes", "fails", "hangs"]
    assert statuses_in(tmp_path) == {"fails": "failed", "crashes": "failed", "hangs": "overran", "last": "passed"}
    rows = rows_in(tmp_path)
    assert {"step": "fails", "error": "RuntimeError: out of order"} in rows
    assert "in fail\n" in (tmp_path / LOG).read_text()
    assert has_ended(next(row["child"] for row in rows if "child" in row))
    assert next(row["allowed"] for row in rows if row.get("status") == "overran") <= 2


def test_time_that_a_step_saves_goes_to_the_later_ones(tmp_path):
    run_stages([Stage({"a": succeed, "b": succeed}, 1), Stage({"c": succeed}, 1)], 400, tmp_path)
    assert [row["allowed"] for row in rows_in(tmp_path) if "status" in row] == pytest.approx([100, 200, 400], abs=10)


def test_ctrl_c_stops_the_steps_and_keeps_their_figures(tmp_path, request):
    # A shell's background job starts with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt(record):
        record({"child": os.getpid()})
        time.sleep(0.5)  # until the schedule is waiting for it
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        run_stages([Stage({"first": interrupt, "second": succeed}, 1)], 100, tmp_path)
    assert statuses_in(tmp_path) == {"first": "interrupted"}
    assert has_ended(rows_in(tmp_path)[0]["child"])
