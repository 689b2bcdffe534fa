"""What can be checked of every domain's CUDA path on a machine with no GPU."""

import os
import subprocess
import sys
from configparser import ConfigParser
from importlib.metadata import requires
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
import torch
from packaging.requirements import Requirement
from torch.autograd.graph import get_gradient_edge

from taxi_il import make_batch
from taxi_il.grid.distances import SEARCH
from taxi_il.sim import kernels
from taxi_il.sim.cuda_check import check_against_cpu
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import as_on_a_gpu
from tests.support.fake_gpus import two_gpus
from tests.support.kernel_tour import contract_domains, has_device_expert, rush_hour, tour, tour_of_a_view
from tests.support.learners import learner_for, weight_change
from tests.support.runs import tiny
from tests.support.toy_domains import per_player_domains

CPU, DOMAINS = torch.device("cpu"), contract_domains() | per_player_domains() | {"dispatch": rush_hour()}
needs_extra = pytest.mark.skipif(not kernels.has_cuda_kernels(), reason="the cuda extra is not installed")

SIMULATED = """
import sys, torch
from numba import cuda
from taxi_il.sim import kernels
from taxi_il.domains.mapf.roads import Scene
from taxi_il.domains.taxi.sim.tables import Atlas
from tests.support.kernel_tour import TRACES, contract_domains, replay, rush_hour, tour, tour_of_a_view
from tests.support.toy_domains import per_player_domains

launches = []

def widened(item):
    # Compiled code widens small integers before it adds; NumPy, which the simulator runs on, does not.
    is_narrow = isinstance(item, Atlas | Scene)
    return item._make(own.long() if torch.is_tensor(own) else own for own in item) if is_narrow else item

def bind(kernel, device, grid, *arguments, **_):
    loop = cuda.jit(kernel.loop_function("cuda", (), per_agent=isinstance(grid, tuple)))
    _, arrays = kernels.flatten_grid(grid, kernels.host_arrays(tuple(map(widened, arguments))))
    return lambda count: launches.append(loop[1, count + 1](count, arrays))

kernels.Kernel.bind_any_count = bind
cpu = torch.device("cpu")
replayed = sum(replay(path, cpu, num_episodes=2) for path in TRACES[::4])
outputs = {kind: tour(domain, cpu) for kind, domain in (contract_domains() | per_player_domains()).items()}
outputs["dispatch"], outputs["view"] = tour(rush_hour(), cpu), tour_of_a_view(cpu)
torch.save({"outputs": outputs, "replayed": replayed, "launches": len(launches)}, sys.argv[1])
"""


@needs_extra
@pytest.mark.parametrize("kind", DOMAINS)
def test_every_kernel_compiles_to_ptx(kind, monkeypatch):
    from numba import cuda

    # Compiling a helper asks which GPU it is for.
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    ptx, bind = {}, kernels.Kernel.bind_any_count

    def compile_instead(kernel, device, grid, *arguments, **_):
        if kernel is SEARCH or kernel.name == "_assign_traffic":  # a map is studied on the host, whatever the device
            return bind(kernel, device, grid, *arguments)
        frozen, arguments = kernels.split_constant(arguments)
        loop = kernel.loop_function("cuda", frozen, per_agent=isinstance(grid, tuple))
        types = numba.int64, numba.typeof(kernels.flatten_grid(grid, kernels.host_arrays(arguments))[1])
        if (key := (kernel, bool(frozen))) not in ptx:
            ptx[key] = cuda.compile_ptx(loop, types, cc=(9, 0), abi="numba")[0]
        # Path finding checks its observations on the host, so they must be real ones.
        return bind(kernel, device, grid, *arguments) if kind == "mapf" and not frozen else lambda count: None

    monkeypatch.setattr(kernels.Kernel, "bind_any_count", compile_instead)
    for num_envs in (4, SPECIALISE_FROM):
        with as_on_a_gpu():
            tour(DOMAINS[kind], CPU, num_envs, steps=1)
    if kind == "taxi":
        make_batch("search3", 1)
    names = {(kernel.name, is_specialised) for kernel, is_specialised in ptx}
    assert kind != "taxi" or ("write_views", False) in names
    assert kind != "mapf" or names >= {(name, False) for name in ("describe_robot", "pay_robot", "pool_advantages")}
    if kind in per_player_domains():
        assert names >= {("show_agent", False), ("show_agent", True), ("restart_ended", False)}
    assert names >= {("reset_world", False), ("step_world", False), ("find_illegal", False)}
    assert (("step_world", True) in names) == (kind != "mapf")  # whose maps are too large to be compiled in
    assert len(ptx) >= 3 + has_device_expert(DOMAINS[kind]) + len(DOMAINS[kind].features) - 1
    assert all(".entry" in code and "sm_90" in code for code in ptx.values())


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    out = tmp_path_factory.mktemp("cudasim") / "out.pt"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", SIMULATED, out], env=environment, cwd=Path(__file__).parents[3], check=True)
    return torch.load(out)


@needs_extra
def test_numbas_cuda_simulator_replays_the_traces(simulated):
    assert simulated["replayed"] > 400
    assert simulated["launches"] > 200


@needs_extra
@pytest.mark.parametrize("kind", DOMAINS)
def test_numbas_cuda_simulator_matches_the_cpu(kind, simulated):
    torch.testing.assert_close(simulated["outputs"][kind], tour(DOMAINS[kind], CPU), rtol=0, atol=1e-6)


@needs_extra
def test_numbas_cuda_simulator_draws_a_view_as_the_cpu_does(simulated):
    torch.testing.assert_close(simulated["outputs"]["view"], tour_of_a_view(CPU))


def test_the_start_up_check_stops_at_a_mismatch():
    def batch(task):
        return make_batch(task, num_envs=64)

    codec = batch("windy3").codec
    check_against_cpu(batch("windy3"), batch("windy3"), codec)
    with pytest.raises(InputError, match="obs differs from the CPU's"):
        check_against_cpu(batch("windy3"), batch("pickup3"), codec)


def test_kernels_stay_on_the_cpu_without_the_extra(monkeypatch):
    gpu = torch.device("cuda", 0)
    monkeypatch.setattr(kernels, "has_cuda_kernels", lambda: False)
    assert kernels.kernel_device(gpu) == CPU
    monkeypatch.setattr(kernels, "has_cuda_kernels", lambda: True)
    assert kernels.kernel_device(gpu) == gpu


@needs_extra
def test_a_kernel_runs_on_the_gpu_of_its_tensors_and_not_on_the_current_one(monkeypatch):
    from numba import cuda

    gpus, seen = two_gpus(monkeypatch), {}

    class Loop:
        def __getitem__(self, launch):
            return lambda count, arrays: seen.update(launch=gpus.current, stream=launch[-1])

    monkeypatch.setattr(kernels.Kernel, "_compile", lambda *_: Loop())
    monkeypatch.setattr(cuda, "as_cuda_array", lambda tensor, sync: seen.update(array=gpus.current))
    monkeypatch.setattr(cuda, "external_stream", lambda pointer: pointer)
    kernels.Kernel(print)(torch.device("cuda", 1), 4, torch.zeros(4))
    assert seen == {"array": 1, "launch": 1, "stream": "a stream of GPU 1"}
    assert gpus.current == 0


@needs_extra
@pytest.mark.parametrize(
    ("extra", "pinned_by_torch"),
    [
        ("cuda12", {"cuda-toolkit": "12.6.3", "cuda-bindings": "12.9.4"}),
        ("cuda12", {"cuda-toolkit": "12.8.1", "cuda-bindings": "12.9.4"}),
        ("cuda13", {"cuda-toolkit": "13.0.2", "cuda-bindings": "13.0.3"}),
        ("cuda", {"cuda-toolkit": "13.0.2", "cuda-bindings": "13.0.3"}),
    ],
)
def test_an_extra_brings_a_toolkit_that_its_build_of_torch_allows(extra, pinned_by_torch):
    setup = ConfigParser()
    setup.read(Path(__file__).parents[3] / "setup.cfg")
    ours = map(Requirement, setup["options.extras_require"][extra].strip().splitlines())
    (flavour,) = next(need.extras for need in ours if need.name == "numba-cuda")
    theirs = map(Requirement, requires("numba-cuda"))
    needs = [need for need in theirs if not need.marker or need.marker.evaluate({"extra": flavour})]
    for package, version in pinned_by_torch.items():
        assert {version in need.specifier for need in needs if need.name == package} == {True}


@pytest.mark.parametrize("trainer", ["dagger", "ppo"])
def test_no_autograd_graph_is_alive_when_an_iteration_might_capture(trainer, tmp_path):
    learner, held = learner_for(tiny(trainer, out=tmp_path), CPU), []
    iterate = learner.iterate

    def look_then_iterate(*arguments):
        for parameter in learner.model.parameters():
            # A parameter's node is made anew at each look, unless a graph holds on to it.
            get_gradient_edge(parameter).node.metadata["seen"] = True
            held.append("seen" in get_gradient_edge(parameter).node.metadata)
        iterate(*arguments)

    learner.iterate = look_then_iterate
    assert weight_change(learner).any()
    assert set(held) == {False}
