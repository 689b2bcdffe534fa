import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numba
import numpy as np
import pytest
import torch

from taxi_il import InputError, compiled, make_batch
from taxi_il.domains.registry import DOMAINS
from taxi_il.grid import (
    STAY,
    age_priorities,
    cell_after,
    distances_to,
    fill_distances,
    neighbours_of,
    pibt,
    pibt_moves,
    pibt_scratch_size,
    rank_moves,
)
from taxi_il.sim import kernels
from taxi_il.utils.hardware import CPU

UP, DOWN, LEFT, RIGHT = range(4)


def with_stay(neighbours):
    return np.column_stack([neighbours, np.arange(len(neighbours))])


def recursive_pibt(neighbours, cells, rankings, priorities):
    """Algorithm 1 of Okumura et al. Returns the next cells."""
    targets, occupants, after = with_stay(neighbours), {cell: agent for agent, cell in enumerate(cells)}, {}

    def choose(agent, pusher):
        for move in rankings[agent]:
            cell = targets[cells[agent], move]
            if cell in after.values() or (cell == cells[agent] and move != STAY):
                continue
            if pusher is not None and cell == cells[pusher]:
                continue
            after[agent] = cell
            if cell not in occupants or occupants[cell] in after or choose(occupants[cell], agent):
                return True
        after[agent] = cells[agent]
        return False

    for agent in np.argsort(-priorities, kind="stable"):
        if agent not in after:
            choose(agent, None)
    return [after[agent] for agent in range(len(cells))]


def assert_no_conflict(before, after):
    assert len(set(after)) == len(after)
    edges = {(here, there) for here, there in zip(before, after, strict=True) if here != there}
    assert not edges & {(there, here) for here, there in edges}


def crowd(rng, side, count):
    blocked = rng.random((side, side)) < 0.2
    cells = rng.permutation(np.flatnonzero(~blocked))[:count]
    return neighbours_of(blocked), cells, rng.random((len(cells), STAY + 1)).argsort(-1)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 20, 36])
def test_it_moves_as_the_published_algorithm_does(count):
    rng = np.random.default_rng(count)
    for _ in range(100):
        neighbours, cells, rankings = crowd(rng, 6, count)
        rankings, priorities = rankings[:, : rng.integers(1, 6)], rng.integers(6, size=len(cells)) / 2
        after = with_stay(neighbours)[cells, pibt_moves(neighbours, cells, rankings, priorities)]
        assert after.tolist() == recursive_pibt(neighbours, cells, rankings, priorities)
        assert_no_conflict(cells, after)


@pytest.mark.parametrize(("side", "count"), [(256, 10_000), (115, 10_000), (300, 40_000)])
def test_large_crowds_move_without_a_conflict(side, count):
    rng = np.random.default_rng(0)
    neighbours, cells, rankings = crowd(rng, side, count)
    for _ in range(5):
        moves = pibt_moves(neighbours, cells, rng.permutation(rankings), rng.random(count))
        after = with_stay(neighbours)[cells, moves]
        assert_no_conflict(cells.tolist(), after.tolist())
        assert (after != cells).mean() > 0.1
        cells = after


@pytest.mark.parametrize(("length", "expected"), [(10_001, RIGHT), (10_000, STAY)])
def test_one_agent_pushes_ten_thousand_if_there_is_room(length, expected):
    rankings = np.tile([STAY, LEFT, RIGHT], (10_000, 1))
    rankings[0] = RIGHT
    moves = pibt_moves(neighbours_of(np.zeros((1, length))), np.arange(10_000), rankings, np.zeros(10_000))
    assert set(moves) == {expected}


@compiled
def drive(index, neighbours, goals, cells, tables, queue, rankings, priorities, moves, scratch):
    for agent in range(len(cells)):
        fill_distances(neighbours, goals[agent], tables[agent], queue)
        rank_moves(neighbours, tables[agent], max(cells[agent], 0), RIGHT, rankings[agent])
    age_priorities(priorities, cells, goals)
    pibt(neighbours, cells, rankings, priorities, moves, scratch)
    for agent in range(len(cells)):
        cells[agent] = cell_after(neighbours, cells[agent], moves[agent])


DRIVE = kernels.Kernel(drive)


def corridor(scratch):
    """Two agents face each other on a row of five. A third is off the map, and a fourth is on its goal."""
    ints = {"goals": [4, 0, 0, 4], "cells": [0, 2, -1, 4], "tables": [[0] * 5] * 4, "queue": [0] * 5}
    arrays = {"neighbours": neighbours_of(np.zeros((1, 5))), **ints, "rankings": [[0] * 5] * 4}
    arrays = {name: torch.tensor(values, dtype=torch.int32) for name, values in arrays.items()}
    others = {"priorities": torch.tensor([1.25, 2.5, 9, 7.75]), "moves": torch.zeros(4, dtype=torch.int32)}
    return arrays | others | {"scratch": scratch.int()}


def test_compiled_code_searches_ranks_ages_and_moves_whatever_the_scratch_holds():
    generator = torch.Generator().manual_seed(0)
    for bound in [1, 5, 2**31] * 30:
        arrays = corridor(torch.randint(-bound, bound, (pibt_scratch_size(4, 5),), generator=generator))
        DRIVE(CPU, 1, *arrays.values())
        np.testing.assert_array_equal(arrays["tables"], distances_to(arrays["neighbours"], arrays["goals"]))
        assert arrays["rankings"][1].tolist() == [LEFT, STAY, UP, DOWN, RIGHT]
        assert arrays["priorities"].tolist() == [2.25, 3.5, 10, 0.75]
        assert arrays["moves"].tolist() == [STAY, LEFT, STAY, STAY]
        assert arrays["cells"].tolist() == [0, 1, -1, 4]


@pytest.mark.skipif(not kernels.has_cuda_kernels(), reason="the cuda extra is not installed")
def test_the_compiled_functions_compile_for_cuda(monkeypatch):
    from numba import cuda

    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    arrays = kernels.host_arrays(tuple(corridor(torch.zeros(1)).values()))
    types = numba.int64, numba.typeof(arrays)
    assert ".entry" in cuda.compile_ptx(DRIVE.loop_function("cuda", ()), types, cc=(9, 0), abi="numba")[0]


def test_the_manuals_domain_registers_and_brings_its_robots_to_their_corners(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "grid.md").read_text(encoding="utf-8")
    (tmp_path / "corners.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    with patch.dict(DOMAINS):
        batch = make_batch(tmp_path / "corners.py", num_envs=32)
        cells, has_arrived = batch.reset()[..., 0].tolist(), np.zeros((32, 3), bool)
        for _ in range(30):
            before, cells = cells, batch.step(torch.tensor([[3, 2, 0]] * 32)).obs[..., 0].tolist()
            for world in range(32):
                assert_no_conflict(before[world], cells[world])
            has_arrived |= np.equal(cells, [14, 10, 0])
    assert has_arrived.all()


@pytest.mark.parametrize(
    ("cells", "rankings", "priorities", "message"),
    [
        ([1, 1], [[0], [0]], [0, 0], "several agents stand on cell 1"),
        ([0, 4], [[0], [0]], [0, 0], "cells should be from 0 to 3, not 4"),
        ([0, 1], [[0], [5]], [0, 0], "rankings should be from 0 to 4, not 5"),
        ([0, 1], [[0], [0]], [0], r"not \[2\], \[2, 1\] and \[1\]"),
    ],
)
def test_bad_arrays_are_refused(cells, rankings, priorities, message):
    with pytest.raises(InputError, match=message):
        pibt_moves(neighbours_of(np.zeros((2, 2))), cells, rankings, priorities)
