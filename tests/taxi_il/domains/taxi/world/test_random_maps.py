import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxi_il import InputError, random_map
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.random_maps import RandomMaps
from taxi_il.grid import UNREACHABLE


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(st.integers(2, 12), st.integers(2, 12), st.integers(0, 2**63))
def test_a_generated_map_is_connected_and_seeded(height, width, seed):
    rows = random_map(height, width, seed)
    grid = Grid.parse(rows)
    assert (grid.height, grid.width) == (height, width)
    assert grid.distances()[grid.free_cells][:, grid.free_cells].max() < UNREACHABLE
    assert {"F", "G"} <= set(grid.symbols)
    assert random_map(height, width, seed) == rows


def test_a_family_varies_within_its_ranges():
    grids = RandomMaps(count=20, heights=(5, 6), widths=(7, 7)).generate()
    assert len(set(grids)) == 20
    assert {(grid.height, grid.width) for grid in grids} == {(5, 7), (6, 7)}
    assert not set(grids) & set(RandomMaps(count=20, heights=(5, 6), widths=(7, 7), seed=1).generate())


@pytest.mark.parametrize(("request_", "name"), [((1, 1, 0), "height"), ((5, 101, 0), "width"), ((5, 5, -1), "seed")])
def test_an_impossible_request_is_refused(request_, name):
    with pytest.raises(InputError, match=f"^{name}: "):
        random_map(*request_)
