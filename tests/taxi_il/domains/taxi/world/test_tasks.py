import json

import pytest

from taxi_il import InputError
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, Task, load_task
from tests.support.reference import DATA, REFERENCE_TASKS, TINY_MAP


def load_text(folder, text, map_text=""):
    (folder / "map.txt").write_bytes(map_text.encode())
    (folder / "task.toml").write_bytes(text.encode())
    return load_task(folder / "task.toml")


@pytest.mark.parametrize("name", REFERENCE_TASKS)
def test_a_named_task_is_the_one_its_starts_were_measured_on(name):
    recorded = json.loads((DATA / "starts" / f"{name}.json").read_text())
    expected = Options.from_keywords(recorded["options"] | {"step_limit": recorded["step_limit"]})
    assert load_task(name.upper()).options == expected


@pytest.mark.parametrize(
    "source", [*NAMED_TASKS, DATA / "formats" / "task_v1.toml"], ids=lambda source: str(source)[-12:]
)
def test_a_task_round_trips_as_strict_json(source):
    task = load_task(source)
    assert Task.from_definition("", json.loads(json.dumps(task.definition(), allow_nan=False))) == task


def test_a_version_1_file_still_loads():
    common = {"num_passengers": 2, "step_limit": 40, "domain_map": TINY_MAP, "reward_table": {"BAD_PICKUP": -2}}
    expected = [Options.from_keywords(common | own) for own in ({"pickup_only": True}, {"max_capacity": 1})]
    assert list(load_task(DATA / "formats" / "task_v1.toml").variants) == expected


@pytest.mark.parametrize("heading", ["", "[[mix]]"])
def test_files_saved_on_windows_load_the_same(tmp_path, heading):
    task = load_text(tmp_path, f'\ufeff{heading}\r\ndomain_map = "map.txt" \r\n', "\ufeff" + " \r\n\r\n".join(TINY_MAP))
    assert list(task.variants[0].domain_map.rows) == TINY_MAP


def test_the_default_step_limit_grows_with_the_map_and_the_stops(tmp_path):
    task = load_text(tmp_path, f"num_passengers = 3\ndomain_map = {TINY_MAP}")
    longest_way, stops = 4, 6
    assert task.options.step_limit == 2 * (longest_way + 1) * stops


def test_generated_maps_take_the_mix_in_turn(tmp_path):
    task = load_text(tmp_path, "random_maps = {count = 3}\nmix = [{num_passengers = 2}, {num_passengers = 4}]")
    assert [options.num_passengers for options in task.variants] == [2, 4, 2]
    assert len({options.domain_map for options in task.variants}) == 3


def test_taxis_that_collide_blindly_get_a_warning(tmp_path, recwarn):
    fleet = "num_taxis = 2\ncan_collide = true\ncan_see_other_taxi_info = "
    load_text(tmp_path, fleet + "true")
    assert not recwarn
    with pytest.warns(UserWarning, match="without can_see_other_taxi_info"):
        load_text(tmp_path, fleet + "[true, false]")


def test_fuel_without_a_station_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="no F station"):
        load_text(tmp_path, 'max_fuel = 9\ndomain_map = "small_map"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nnum_taxis 2", "not valid TOML.*line 2"),
        ("+---+\n| : |\n+---+", "this is a map"),
        ("max_feul = 2", "did you mean 'max_fuel'"),
        ('domain_map = "gone.txt"', "cannot read .*gone.txt"),
        ('domain_map = "map.txt"', "map.txt: line 3 has 3 characters"),
        ('domain_map = ["+---+", "| | |", "+---+"]', r"\(0, 1\) cannot be reached from cell \(0, 0\)"),
        ("format_version = 2", "reads up to 1; upgrade"),
        ('format_version = "1"', "should be an integer"),
        ("random_maps = {cont = 3}", "did you mean 'count'"),
        ("random_maps = {heights = [100, 100], widths = [100, 100]}", "the limit for maps this large is 1"),
        ("random_maps = {count = 1}\nmix = [{}, {}]", "too few"),
        ("mix = [{num_taxis = 2}]", "num_taxis must be the same"),
        ("mix = [{step_limit = inf}]", "step_limit must be the same"),
        ("", "it is empty"),
        ("mix = 3", "list of tables"),
    ],
)
def test_a_bad_task_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=f"task.toml: .*{message}"):
        load_text(tmp_path, text, "\n+---+\n| |\n+---+")


@pytest.mark.parametrize(("name", "message"), [("fuel", "did you mean 'fuel3'"), ("gone.toml", "cannot read gone")])
def test_an_unknown_task_is_named(name, message):
    with pytest.raises(InputError, match=message):
        load_task(name)


@pytest.mark.parametrize(
    ("text", "views"),
    [
        ("field_of_view = -1", [[None]]),
        ('num_taxis = 2\nobservation_type = ["image", "Symbolic"]\nfield_of_view = [1, -1]', [[1, None]]),
        ("num_taxis = 2\nfield_of_view = [1, inf]", [[1, None]]),
        ("field_of_view = 1\n[[mix]]\nfield_of_view = -2\n[[mix]]\nmax_fuel = 9", [[None], [1]]),
    ],
)
def test_a_task_file_can_leave_a_taxi_without_a_view(tmp_path, text, views):
    (tmp_path / "task.toml").write_text(text)
    task = load_task(tmp_path / "task.toml")
    assert [[taxi.field_of_view for taxi in options.taxis] for options in task.variants] == views


def test_a_stored_task_with_a_negative_view_has_none_unless_it_has_images():
    assert not Task.from_definition("stored", {"field_of_view": -1}).has_view
    with pytest.raises(InputError, match="field_of_view: should be greater than or equal to 0"):
        Task.from_definition("stored", {"observation_type": "image", "field_of_view": -1})
