import networkx as nx
import numpy as np
import pytest
import torch

from taxi_il import InputError, compiled
from taxi_il.grid import (
    MOVES,
    UNREACHABLE,
    DistanceCache,
    diameter,
    distance_cache,
    distances,
    distances_to,
    largest_region,
    neighbours_of,
)
from taxi_il.sim.kernels import Kernel
from taxi_il.utils.hardware import CPU

OPEN = neighbours_of(np.zeros((3, 4), bool))


def graph_of(blocked, walls):
    graph = nx.grid_2d_graph(*blocked.shape)
    graph.remove_edges_from([((row, col), (row, col + 1)) for row, col in np.argwhere(walls)])
    graph.remove_edges_from(list(graph.edges(map(tuple, np.argwhere(blocked)))))
    return graph


def manhattan(goal, side):
    rows, cols = np.divmod(np.arange(side * side), side)
    return abs(rows - goal // side) + abs(cols - goal % side)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (11, 14)])
@pytest.mark.parametrize("clutter", [0, 0.1, 0.25, 0.5])
def test_geometry_is_that_of_networkx(shape, clutter):
    for blocked, walls in np.random.default_rng(0).random((5, 2, *shape)) < clutter:
        graph, neighbours = graph_of(blocked, walls), neighbours_of(blocked, walls)
        for (row, col), found in zip(graph, neighbours, strict=True):
            beside = [(row + down, col + right) for down, right in MOVES]
            expected = [place if graph.has_edge((row, col), place) else (row, col) for place in beside]
            assert [divmod(cell, shape[1]) for cell in found] == expected
        expected = nx.floyd_warshall_numpy(graph)
        np.testing.assert_array_equal(distances_to(neighbours), expected.clip(max=UNREACHABLE))
        assert diameter(neighbours) == expected[np.isfinite(expected)].max()
        free = [part for part in nx.connected_components(graph) if not blocked[min(part)]]
        assert set(map(tuple, np.argwhere(largest_region(blocked, walls)))) == max(free, key=len, default=set())


def test_moves_come_in_the_callers_order():
    np.testing.assert_array_equal(neighbours_of(np.zeros((3, 4)), moves=MOVES[::-1]), OPEN[:, ::-1])


def test_a_path_too_long_for_int16_gets_a_wider_table():
    blocked = np.zeros((257, 256), bool)
    blocked[1::4, :-1] = blocked[3::4, 1:] = True
    neighbours, length = neighbours_of(blocked), (~blocked).sum() - 1
    table = distances_to(neighbours, [0])[0]
    assert sorted(table[~blocked.ravel()]) == list(range(length + 1))
    assert table[blocked.ravel()].min() > length > np.iinfo(np.int16).max
    assert diameter(neighbours) == length
    cache = DistanceCache(neighbours, max_bytes=2**20)
    cache.load([0])
    np.testing.assert_array_equal(cache.tables[cache.slots[0]], table)


@pytest.mark.parametrize("clutter", [0, 0.2])
def test_a_diameter_takes_few_searches(monkeypatch, clutter):
    neighbours = neighbours_of(*np.random.default_rng(0).random((2, 100, 100)) < clutter)
    search, searched = distances.search, []
    monkeypatch.setattr(distances, "search", lambda *given: searched.extend(given[1]) or search(*given))
    assert diameter(neighbours) >= 198 - 10 * clutter
    assert 0 < len(searched) < 100


@compiled
def read_distance(index, tables, slots, goals, cells, out):
    out[index] = tables[slots[goals[index]], cells[index]]


def test_a_kernel_reads_a_cache_that_keeps_to_its_budget():
    budget, rng = 12 * 256**2 * 2, np.random.default_rng(0)
    cache = DistanceCache(neighbours_of(np.zeros((256, 256), bool)), budget)
    assert cache.tables.nbytes == budget
    goals, cells, out = torch.zeros(3, 12, dtype=torch.int64)
    read = Kernel(read_distance).bind(CPU, 12, cache.tables, cache.slots, goals, cells, out)
    for _ in range(30):
        goals[:], cells[:] = torch.tensor(rng.integers(25, size=12) * 2611), torch.tensor(rng.integers(256**2, size=12))
        cache.load(goals)
        read()
        assert out.tolist() == [manhattan(goal, 256)[cell] for goal, cell in zip(goals.tolist(), cells, strict=True)]


def test_a_cache_searches_only_new_goals_and_drops_the_stalest(monkeypatch):
    searched = []
    monkeypatch.setattr(distance_cache, "_ENTRIES_AT_A_TIME", 1)
    monkeypatch.setattr(distance_cache, "search", lambda *given: searched.extend(given[1]) or distances.search(*given))
    cache = DistanceCache(OPEN, max_bytes=3 * 12 * 2)
    for goals in ([5, 6, 7, 5], [], [5], [7], [1, 5]):
        cache.load(goals)
    assert searched == [5, 6, 7, 1]
    with pytest.raises(InputError, match="room for the distances to 3 goals; 4 at once need 96 bytes"):
        cache.load([0, 1, 2, 3])
    assert np.flatnonzero(cache.slots >= 0).tolist() == [1, 5, 7]
    np.testing.assert_array_equal(cache.tables[cache.slots[[1, 5, 7]]], distances_to(OPEN, [1, 5, 7]))


def cheapest_ways(neighbours, costs):
    """[goals, cells]"""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(neighbours)))
    graph.add_weighted_edges_from((at[0], to, int(costs[at])) for at, to in np.ndenumerate(neighbours) if to != at[0])
    return nx.floyd_warshall_numpy(graph).T


@pytest.mark.parametrize("dearest", [1, 9, 255])
def test_a_cache_with_costs_holds_the_cheapest_ways_of_each_map(dearest):
    rng = np.random.default_rng(dearest)
    maps = np.array([neighbours_of(blocked) for blocked in rng.random((3, 7, 8)) < 0.25])
    costs = rng.integers(1, dearest + 1, maps.shape)
    expected = np.concatenate(list(map(cheapest_ways, maps, costs))).clip(max=UNREACHABLE)
    cache = DistanceCache(maps, max_bytes=10 * 56 * 2, costs=costs)
    for goals in rng.integers(3 * 56, size=(20, 10)):
        cache.load(goals)
        np.testing.assert_array_equal(cache.tables[cache.slots[goals]], expected[goals])


@pytest.mark.parametrize("dear_move", [2, 3])
def test_a_way_too_dear_for_int16_gets_a_wider_table(dear_move):
    costs = np.ones((200, 4), int)
    costs[:, dear_move] = 255
    cache = DistanceCache(neighbours_of(np.zeros((1, 200), bool)), costs=costs)
    assert sorted(cache.tables[cache.slots[[0, 199]], [199, 0]].tolist()) == [199, 199 * 255]


def test_a_search_with_costs_lists_the_cells_in_reach_nearest_first():
    rng = np.random.default_rng(0)
    neighbours, costs = neighbours_of(rng.random((9, 9)) < 0.3), rng.integers(1, 256, (81, 4))
    found, order = np.empty((2, 81), np.int32)
    reached, expected = distances.fill_costs(neighbours, costs, 40, found, order), cheapest_ways(neighbours, costs)[40]
    assert 20 < reached == len(set(order[:reached])) < 81
    assert expected[order[:reached]].tolist() == sorted(expected[np.isfinite(expected)])


def test_a_small_map_has_all_pairs_unasked():
    cache = DistanceCache(neighbours_of(np.zeros((8, 8), bool)))
    np.testing.assert_array_equal(cache.tables[cache.slots], [manhattan(goal, 8) for goal in range(64)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neighbours_of(["..#", "..."]), r"blocked should be \[height, width\] of booleans"),
        (lambda: neighbours_of([[".", "#"]]), r"blocked should be \[height, width\] of booleans"),
        (lambda: neighbours_of([[0, 0]], [[0]]), "east_walls has the shape"),
        (lambda: neighbours_of([[0, 0]], moves=[(1, 1)]), "moves should be"),
        (lambda: distances_to(np.zeros((3, 4), bool)), "neighbours should be whole numbers"),
        (lambda: distances_to(OPEN + 1), "neighbours should be from 0 to 11, not 12"),
        (lambda: distances_to(OPEN, [3, -1]), "goals should be from 0 to 11, not -1"),
        (lambda: distances_to(neighbours_of(np.zeros((256, 256)))), "8.0 GiB, and the limit is 2; use a DistanceCache"),
        (lambda: DistanceCache(OPEN).load([12]), "goals should be from 0 to 11, not 12"),
        (lambda: DistanceCache(OPEN, costs=np.zeros((12, 4), int)), "and be 1 or more"),
        (lambda: DistanceCache(OPEN, costs=np.ones((12, 5), int)), r"costs should be shaped \[12, 4\]"),
        (lambda: DistanceCache(OPEN, costs=np.full((12, 4), 256)), "costs should be from 0 to 255, not 256"),
        (lambda: DistanceCache(OPEN, max_bytes=10), "room for the distances to 0 goals"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
