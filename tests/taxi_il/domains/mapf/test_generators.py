import zlib

import numpy as np
import pytest
from scipy import ndimage

from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.generators import GENERATORS, generated
from taxi_il.domains.mapf.maps import symbols_of
from taxi_il.domains.mapf.rules import MAP
from taxi_il.domains.registry import load_domain
from taxi_il.utils.hardware import CPU


def maps_in(batch):
    return batch.reset()[:, 0, MAP].tolist()


@pytest.mark.parametrize(
    ("generator", "checksum"), [("random", 4061175676), ("mazes", 3118688615), ("warehouse", 2017330591)]
)
def test_a_stored_task_keeps_its_maps(generator, checksum):
    maps = generated(generator, 8, None, None, 0)
    assert zlib.crc32("".join(maps).encode()) == checksum
    assert len(set(maps)) == 8
    assert maps != generated(generator, 8, None, None, 1)


@pytest.mark.parametrize("generator", ["random", "mazes"])
@pytest.mark.parametrize("density", [0, 0.1, 0.3])
def test_maps_have_the_size_and_density_asked_for(generator, density):
    walls = np.array([symbols_of(text) == "#" for text in generated(generator, 4, 40, density, 0)])
    assert walls.shape[1:] == (40, 40)
    assert walls.mean() == pytest.approx(density, abs=0.02)


@pytest.mark.parametrize("generator", ["mazes", "warehouse"])
@pytest.mark.parametrize("size", [None, 5, 6, 30])
def test_mazes_and_warehouses_are_in_one_piece(generator, size):
    assert {ndimage.label(symbols_of(text) != "#")[1] for text in generated(generator, 40, size, None, 0)} == {1}


@pytest.mark.parametrize("generator", GENERATORS)
def test_training_never_sees_the_maps_of_an_evaluation(generator):
    task = Mapf(generator=generator, num_maps=8, num_agents=2, guidance=False)
    assert set(maps_in(task.training_batch(100, CPU, seed=0))) == set(range(6))
    assert maps_in(task.evaluation_batch(range(3, 7), CPU, seed=0)) == [7, 6, 7, 6]


def test_an_evaluation_plays_all_of_a_tasks_own_maps_in_turn():
    task = Mapf(maps=["..", "...", "...."], num_agents=1)
    assert maps_in(task.evaluation_batch(range(5), CPU, seed=0)) == [0, 1, 2, 0, 1]
    assert set(maps_in(task.observed_batch(50, CPU, seed=0))) == {0, 1, 2}


@pytest.mark.parametrize(("name", "robots"), [("random64", 64), ("mazes64", 64), ("warehouse192", 192)])
def test_the_named_tasks_have_the_benchmarks_fleets_and_limits(name, robots):
    tasks = [load_domain(own).settings for own in (name, f"{name}_once")]
    expected = [(robots, "restart", 256), (robots, "nothing", 128)]
    assert [(task.num_agents, task.on_target, task.step_limit) for task in tasks] == expected
