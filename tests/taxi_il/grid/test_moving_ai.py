import numpy as np
import pytest

from taxi_il import InputError
from taxi_il.grid import read_map, read_scenario

ROOM = "type octile\nheight 3\nwidth 4\nmap\n.G@.\nSE.W\nO..T\n"
SCENARIO = "version 1\n0\troom.map\t4\t3\t1\t0\t2\t2\t2.4142\n0\troom.map\t4\t3\t0\t1\t0\t0\t1\n"


@pytest.fixture
def read(tmp_path):
    def read(scenario=SCENARIO, grid=ROOM, num_agents=None, name="room.map"):
        (tmp_path / name).write_bytes(grid.encode())
        (tmp_path / "room.scen").write_bytes(scenario.encode())
        return np.array(read_scenario(tmp_path / "room.scen", read_map(tmp_path / name), num_agents)).tolist()

    return read


def test_the_largest_map_is_read_cell_for_cell(tmp_path):
    symbols = np.random.default_rng(0).choice(list(".GSE@OTW"), (1024, 1024))
    (tmp_path / "big.map").write_text("type octile\nheight 1024\nwidth 1024\nmap\n" + "\n".join(map("".join, symbols)))
    grid = read_map(str(tmp_path / "big.map"))
    np.testing.assert_array_equal(grid.symbols, symbols)
    np.testing.assert_array_equal(grid.blocked, ~np.isin(symbols, list(".GSE")))


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.swapcase,
        lambda text: "\ufeff\n" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace("\t", "  ").replace("version 1", "version 1.0").replace("2.4", "2,4").strip(),
        lambda text: text.replace("room.map", "my maps\\room.map"),
    ],
)
def test_x_is_the_column_however_the_files_are_saved(read, saved):
    assert read(saved(SCENARIO), saved(ROOM)) == [[1, 4], [10, 0]]


def test_an_instance_is_the_first_lines(read):
    assert read(num_agents=1) == [[1], [10]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"grid": ""}, "room.map: it is empty"),
        ({"grid": ROOM.replace("width 4", "width 1025")}, "room.map: line 3: the width is 1,025; the limit is 1,024"),
        ({"grid": SCENARIO}, "room.map: line 1 should begin with type, height, width or map"),
        ({"scenario": ROOM}, "room.scen: line 1 should be `version 1`"),
        ({"scenario": "version 1"}, "room.scen: it has 0 agents"),
        ({"num_agents": 3}, "room.scen: it has 2 agents, and needs 3"),
        ({"num_agents": -1}, "num_agents should be 1 or more"),
        ({"name": "hall.map"}, "room.scen: line 2: it is for room.map, not hall"),
        ({"scenario": SCENARIO.replace("4\t3", "3\t4")}, "line 2: it is for room.map, 3 wide and 4 high, but"),
        ({"scenario": SCENARIO.replace("\t2.4142", "")}, "line 2: expected bucket, map, width"),
        ({"scenario": SCENARIO.replace("\t2\t2\t", "\t-1\t2\t")}, "line 2: expected bucket, map, width"),
        ({"scenario": SCENARIO.replace("\t2\t2\t", "\t4\t0\t")}, r"line 2: the goal \(x 4, y 0\) is not a free cell"),
        ({"scenario": SCENARIO.replace("3\t0\t1", "3\t0\t2")}, r"line 3: the start \(x 0, y 2\) is not a free cell"),
        ({"scenario": SCENARIO.replace("\t2\t2\t", "\t3\t0\t")}, "line 2: the goal cannot be reached"),
        ({"scenario": SCENARIO.replace("3\t0\t1", "3\t1\t0")}, "line 3: the start is also that of line 2"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(read, given, message):
    with pytest.raises(InputError, match=message):
        read(**given)
