import shutil

import pytest
from PIL import Image

from agents import ImitationConfig, load_agent, train
from experts import BfsAgent
from scripts import watch
from taxi_il import InputError, eval_agent, make_batch, make_env, single_taxi_v0
from taxi_il.domains.taxi.world.map_sources import read_map
from taxi_il.domains.taxi.world.tasks import load_task

SMALL = {"n_timesteps": 64, "num_envs": 8, "horizon": 4, "batch_size": 16, "eval_episodes": 4, "device": "cpu"}
ROOM = "type octile\nheight 3\nwidth 4\nmap\n.G@T\nS..W\nO...\n"
ROOM_ROWS = ("+-------+", "| : :X:X|", "| : : :X|", "|X: : : |", "+-------+")
POCKETS = "type octile\nheight 3\nwidth 5\nmap\n.@...\n@..@.\n...T@\n"


def map_text(rows):
    return f"type octile\nheight {len(rows)}\nwidth {len(rows[0])}\nmap\n" + "\n".join(rows)


def task_file(folder, text, keys=""):
    (folder / "room.map").write_bytes(text.encode())
    (folder / "room.toml").write_text(f'domain_map = "room.map"\n{keys}')
    return folder / "room.toml"


@pytest.mark.parametrize(
    "text",
    [
        ROOM,
        "\ufeff" + ROOM.replace("\n", " \r\n") + "\r\n\r\n",
        "\n" + ROOM.swapcase(),
        ROOM.replace("height 3\nwidth 4", "width\t4\nheight  3").strip(),
    ],
)
def test_a_map_reads_alike_however_it_is_saved_or_given(tmp_path, text):
    assert load_task(task_file(tmp_path, text)).options.domain_map.rows == ROOM_ROWS
    for given in (tmp_path / "room.map", str(tmp_path / "room.map"), text, text.splitlines()):
        assert single_taxi_v0.gym_env(domain_map=given).options.domain_map.rows == ROOM_ROWS


def test_nothing_starts_or_stops_on_a_blocked_cell_or_in_a_pocket(tmp_path):
    with pytest.warns(UserWarning, match="1 of the map's 10 passable cells cannot be reached"):
        rows = make_batch(task_file(tmp_path, POCKETS), 256).reset()[:, 0]
    region = {(0, 2), (0, 3), (0, 4), (1, 1), (1, 2), (1, 4), (2, 0), (2, 1), (2, 2)}
    for taxi_passenger_or_destination in rows[:, :6].split(2, dim=1):
        assert set(map(tuple, taxi_passenger_or_destination.tolist())) == region


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROOM.replace("S..W", "S.."), "line 6 has 3 cells, but line 3 gives a width of 4"),
        (ROOM.replace("S..W", "S.#W"), "line 6, character 3: expected one of .*not '#'"),
        (ROOM + "....", "line 2 gives a height of 3, but the map has 4 rows, up to line 8"),
        (ROOM.replace("O...\n", ""), "line 2 gives a height of 3, but the map has 2 rows"),
        (ROOM.replace("height 3", "height three"), "line 2: the height should be a whole number"),
        (ROOM.replace("width 4\n", ""), "line 3 begins the map, but no line before it gives the width"),
        (ROOM.replace("map\n", ""), "line 4 should begin with type, height, width or map"),
        ("type octile\n", "it ends at line 1"),
        (map_text(["@@", "TT"]), "the map has no passable cell"),
        (map_text(["." * 512] * 512), "the map has 262,144 cells; the limit is 10,000"),
        (map_text(["." * 100] * 101), "the map has 10,100 cells; the limit is 10,000"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_map_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=f"room.map: {message}"):
        load_task(task_file(tmp_path, text))


def test_a_map_in_place_of_a_task_file_is_told_where_it_goes(tmp_path):
    """With the suffix .map, it would be a path-finding task."""
    (tmp_path / "room.txt").write_text(ROOM)
    with pytest.raises(InputError, match="this is a map; name it in a TOML task file"):
        make_env(tmp_path / "room.txt")


def test_a_warehouse_fits_without_two_sides_of_its_outer_wall():
    grid = read_map(map_text(["T" * 161, *["T" + "." * 159 + "T"] * 61, "T" * 161]))
    assert (grid.height, grid.width, len(grid.free_cells)) == (62, 160, 61 * 159)
    assert divmod(grid.free_cells[0], grid.width) == (1, 1)


def test_a_run_on_a_map_needs_the_file_no_more(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maps").mkdir()
    task = task_file(tmp_path / "maps", ROOM, "num_passengers = 2")
    env = make_env(task)
    assert min(eval_agent(env, BfsAgent(env), num_episodes=5)) > 170
    run = train(ImitationConfig(task=str(task), dagger=True, updates_per_iteration=2, **SMALL))
    shutil.rmtree(tmp_path / "maps")
    assert load_agent(run).domain.task.options.domain_map.rows == ROOM_ROWS
    watch.main([str(run), "--gif", "room.gif", "--device", "cpu"])
    assert Image.open("room.gif").n_frames > 1


@pytest.mark.parametrize(
    "maps",
    [
        "random_maps = {count = 1, heights = [15, 15], widths = [15, 15]}",
        "random_maps = {count = 1, heights = [15, 15], widths = [15, 15]}\nmix = [{pickup_only = true}]",
        'mix = [{domain_map = "BIG_MAP"}]',
    ],
)
def test_passengers_are_counted_against_the_maps_in_play(tmp_path, maps):
    task = tmp_path / "crowd.toml"
    task.write_text(f"num_passengers = 100\n{maps}")
    assert load_task(task).variants[0].num_passengers == 100
    task.write_text(f"num_passengers = 30\n{maps}".replace("15", "5").replace("BIG", "SMALL"))
    with pytest.raises(InputError, match=r"(random_maps|mix): num_passengers: needs 30 free cells"):
        load_task(task)


def test_a_map_that_generated_maps_replace_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="domain_map does nothing beside random_maps"):
        load_task(task_file(tmp_path, ROOM, "random_maps = {count = 1}"))
