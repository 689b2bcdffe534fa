import json
from pathlib import Path

import pytest

from taxi_il import InputError, make_env, mapf_v0
from taxi_il.domains.registry import described_domain, load_domain
from tests.support.robots import play


def moving_ai(*rows):
    return f"type octile\nheight {len(rows)}\nwidth {len(rows[0])}\nmap\n" + "\n".join(rows)


def scenario(*trips, name="yard", width=5, height=2):
    """A trip is start x, start y, goal x and goal y."""
    return "version 1\n" + "".join(
        "\t".join(map(str, (0, f"{name}.map", width, height, *own, 1))) + "\n" for own in trips
    )


FILES = {
    "rows.txt": "\ufeff..#\r\n\r\n@$!\r\n",
    "set.yaml": '"first": |-\n  #..\n  ...\n007: |\n  !@\n  $.\n',
    "yard.map": moving_ai("..G@.", "ST.W."),
    "league.map": moving_ai(".E", "S@"),
    "yard.scen": scenario((0, 1, 2, 0), (4, 0, 4, 1), (1, 0, 0, 0)),
    "apart.scen": scenario((0, 0, 4, 0)),
    "other.scen": scenario((0, 0, 1, 0), name="hall"),
    "larger.scen": scenario((0, 0, 1, 0), width=32, height=32),
    "wide.map": moving_ai("." * 1025),
    "broken.yaml": "first: |\n  ...\n  ..\n",
    "comment.yaml": "first:\n  ...\n  #..\n  ...\n",
    "joined.yaml": "first:\n  ...\n  .#.\n",
    "twice.yaml": "first: |\n  ..\nfirst: |\n  ...\n",
    "list.yaml": "- ...\n",
    "syntax.yaml": "first: [\n",
}


@pytest.fixture
def task_file(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())

    def write(keys):
        (tmp_path / "task.toml").write_text(f'domain = "mapf"\n{keys.replace("; ", chr(10))}')
        return tmp_path / "task.toml"

    return write


@pytest.mark.parametrize(
    ("keys", "maps"),
    [
        ('map = """\n  ..#\n  @$!\n"""', ["..#\n@$!"]),
        ('map = [". . #", "@ $ !"]', ["..#\n@$!"]),
        ('map = "..."', ["..."]),
        ('map = "rows.txt"', ["..#\n@$!"]),
        ('map = "set.yaml"', ["#..\n...", "!@\n$."]),
        ('map = "set.yaml"; map_name = "007"', ["!@\n$."]),
        ('map = "yard.map"', ["...#.\n.#.#."]),
        ('map = "league.map"', ["@.\n.#"]),
    ],
)
def test_a_task_file_takes_each_kind_of_map(task_file, keys, maps):
    assert list(load_domain(task_file(f"num_agents = 1; {keys}")).settings.maps) == maps


@pytest.mark.parametrize(("keys", "robots"), [("", 3), ("num_agents = 2", 2)])
def test_a_scenarios_first_lines_are_the_start(task_file, keys, robots):
    env = make_env(task_file(f'map = "yard.map"; scenario = "yard.scen"; on_target = "nothing"; {keys}'))
    env.reset()
    assert env.snapshot() == {"agents": [[1, 0], [0, 4], [0, 1]][:robots], "goals": [[0, 2], [1, 4], [0, 0]][:robots]}


def test_a_stored_task_needs_none_of_its_files(task_file, tmp_path):
    task = load_domain(task_file('map = "yard.map"; scenario = "yard.scen"'))
    for file in tmp_path.iterdir():
        file.unlink()
    assert described_domain(json.loads(json.dumps(task.description()))).settings == task.settings


@pytest.mark.parametrize("form", [str, Path])
def test_parallel_env_takes_a_path_and_a_task_files_keys(task_file, tmp_path, form):
    env = mapf_v0.parallel_env(form(tmp_path / "yard.map"), 1, scenario=form(tmp_path / "yard.scen"))
    env.reset()
    assert env.snapshot() == {"agents": [[1, 0]], "goals": [[0, 2]]}


def test_a_map_by_itself_is_a_task(tmp_path):
    (tmp_path / "hall.MAP").write_text(moving_ai(*["." * 9] * 9))
    task = load_domain(tmp_path / "hall.MAP")
    assert (task.kind, task.name, task.num_players) == ("mapf", "hall", 64)


def test_the_largest_map_can_be_played_in_its_far_corner(task_file, tmp_path):
    (tmp_path / "yard.map").write_text(moving_ai(*["." * 1024] * 1024))
    (tmp_path / "yard.scen").write_text(scenario((1022, 1023, 1023, 1023), width=1024, height=1024))
    env = make_env(task_file('map = "yard.map"; scenario = "yard.scen"'))
    assert env.observation_space("agent_0").contains(env.reset(seed=0)[0]["agent_0"])
    assert play(env, 4) + play(env, 4) == [1, 0]
    assert env.snapshot()["agents"] == [[1023, 1023]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('map = "..#."; num_agents = 3', "the map has too few cells for 3 robots .num_agents.: 2 are start cells"),
        ('map = "@@@"; num_agents = 1', "too few cells for 1 robot .*: 0 are start cells from which another goal"),
        ('map = "set.yaml"; num_agents = 3', "map 2 of 2 has too few cells for 3 robots"),
        ('map = "@@$"; num_agents = 2; on_target = "nothing"', "each needs a goal cell of its own, and 1 can be"),
        ('map = "yard.map"; scenario = "apart.scen"', "apart.scen: line 2: the goal cannot be reached"),
        ('map = "..#."; start = {agents = [[0, 0]], goals = [[0, 3]]}', r"agent_0 cannot reach its goal \[0, 3\]"),
        ('map = ".."; start = {agents = [[0, 0]], goals = [[[0, 1], [0, 0]]]}', "its first goal alone"),
        ('map = "yard.map"; scenario = "other.scen"', "it is for hall.map, not yard"),
        ('map = "yard.map"; scenario = "larger.scen"', "32 wide and 32 high, but the map is 5 wide and 2 high"),
        ('map = "yard.map"; scenario = "yard.scen"; num_agents = 4', "it has 3 agents, and needs 4"),
        ('map = "set.yaml"; scenario = "yard.scen"', "choose it with map_name"),
        ('map = "set.yaml"; map_name = "frist"', "did you mean 'first'"),
        ('map = "yard.map"; map_name = "first"', "map_name chooses among the maps of a YAML file"),
        ('scenario = "yard.scen"', "scenario needs a map"),
        ('map = "broken.yaml"', "broken.yaml: line 1: row 2 of the map has 2 cells, but the first has 3"),
        ('map = "comment.yaml"', "comment.yaml: not valid YAML: .* line 4, .* a colon and a [|]"),
        ('map = "joined.yaml"', "joined.yaml: line 1: expected each map's name, a colon and a [|]"),
        ('map = "twice.yaml"', "twice.yaml: line 3: there is already a map called 'first'"),
        ('map = "list.yaml"', "expected each map's name"),
        ('map = "syntax.yaml"', "not valid YAML"),
        ('map = "absent.map"', "cannot read .*absent.map"),
        ('map = ["..", ".a"]', "row 2 of the map has 'a'"),
        ('map = ""', "the map is empty"),
        ("map = [[0, 1]]", "a map should be rows of text"),
        ("num_agents = 1", "give a map or a generator"),
        ('map = ".."; generator = "mazes"', "not both"),
        ('map = ".."; size = 9', "size is for a generator"),
        ('generator = "warehouse"; density = 0.1', "density is for random maps and mazes"),
        ('map = ".."; on_target = "finish"', "on_target: should be 'restart' or 'nothing', not 'finish'"),
        ('map = "wide.map"', "the width is 1,025; the limit is 1,024"),
        pytest.param(f'map = "{"." * 1025}"', "the map is 1 by 1,025; the limit is 1,024", id="wide rows"),
        ('generator = "random"; num_agents = 16385', "num_agents: should be less than or equal to 16384"),
        ('generator = "random"; size = 1024; num_maps = 5', "over 4,194,304 cells in all"),
    ],
)
def test_a_bad_task_gets_a_message_that_names_the_cause(task_file, keys, message):
    with pytest.raises(InputError, match=rf"task\.toml: .*{message}"):
        load_domain(task_file(keys))


def test_a_task_file_without_its_domain_is_told_to_name_it(tmp_path):
    (tmp_path / "task.toml").write_text('map = "yard.map"\nnum_agents = 3')
    with pytest.raises(InputError, match='add the line domain = "mapf"'):
        load_domain(tmp_path / "task.toml")
