import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxi_il import InputError, maps
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.grid import UNREACHABLE
from tests.support.reference import DATA, TINY_MAP

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


@st.composite
def map_rows(draw):
    width = draw(st.integers(1, 4))
    rows = draw(
        st.lists(st.from_regex(rf"\|[ XFG]([:|][ XFG]){{{width - 1}}}\|", fullmatch=True), min_size=1, max_size=4)
    )
    border = "+" + "-" * (2 * width - 1) + "+"
    return [border, *rows, border]


@pytest.mark.parametrize("name", maps.__all__)
def test_a_named_map_has_the_recorded_geometry(name):
    recorded, grid = json.loads((DATA / "map_geometry.json").read_text())[name], Grid.named(name.lower())
    assert (grid.height, grid.width) == (recorded["height"], recorded["width"])
    for key, symbol in (("blocked", "X"), ("fuel", "F"), ("gas", "G")):
        assert np.argwhere(grid.symbols.reshape(grid.height, -1) == symbol).tolist() == recorded[key]
    walls = np.array([[gap == "|" for gap in row[2:-1:2]] for row in grid.rows[1:-1]])
    assert np.argwhere(walls).tolist() == recorded["wall_east_of"]


@quick
@given(map_rows())
def test_distances_follow_the_text(rows):
    grid, graph = Grid.parse(rows), nx.grid_2d_graph(len(rows) - 2, len(rows[0]) // 2)
    for row, col in list(graph):
        if rows[row + 1][2 * col + 2] == "|":
            graph.remove_edges_from([((row, col), (row, col + 1))])
        if rows[row + 1][2 * col + 1] == "X":
            graph.remove_edges_from(list(graph.edges((row, col))))
    distances = nx.floyd_warshall_numpy(graph)
    np.testing.assert_array_equal(grid.distances(), distances.clip(max=UNREACHABLE))
    assert grid.steps_across() == distances[np.isfinite(distances)].max() + 1


@quick
@given(map_rows(), st.sampled_from(["", "  ", "\t", "\r"]))
def test_spacing_and_letter_case_change_nothing(rows, padding):
    untidy = [line for row in rows for line in (padding, padding + row.lower() + padding)]
    assert Grid.parse(untidy).rows == tuple(rows)


@quick
@given(map_rows(), st.sampled_from(["", "?", "::", "é"]), st.data())
def test_a_damaged_row_is_refused_by_its_line_in_the_file(rows, damage, data):
    line, at = data.draw(st.integers(1, len(rows) - 1)), data.draw(st.integers(0, len(rows[0]) - 1))
    rows[line] = rows[line][:at] + damage + rows[line][at + 1 :]
    with pytest.raises(InputError, match=rf"^line {line + 2}\b"):
        Grid.parse(["", *rows])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["MAP = [", *(f'    "{row}",' for row in TINY_MAP), "]"], "line 2 has quotes, as in Python source"),
        ([], "needs a top border"),
        (["+--+", "| :|", "+--+"], "line 1 should be a border"),
        (["+-+", *["| |"] * 10_001, "+-+"], "10,001 cells; the limit is 10,000"),
    ],
)
def test_what_is_no_map_is_refused(lines, message):
    with pytest.raises(InputError, match=message):
        Grid.parse(lines)
