"""Users' kitchens: layout files, task files, and what is wrong with bad ones."""

import pytest

from taxi_il import InputError, make_batch, overcooked_v0
from taxi_il.domains.registry import load_domain

LAYOUT = '''{
    "grid":  """XXPXX
                O  2T
                X1  X
                XDXSX""",
    "start_all_orders": [
        {"ingredients": ["onion", "tomato"]},  # a comment
    ],
    "cook_time": 5,
    "rew_shaping_params": None,
}'''
GRID = ["XXPXX", "O  2T", "X1  X", "XDXSX"]
ONIONS = {"ingredients": ["onion"] * 3}
COOKS = [{"position": [1, 1], "orientation": [0, 1]}, {"position": [2, 1], "orientation": [1, 0]}]


def saved(folder, text, name="mine.layout"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        LAYOUT.replace("\n", "\r\n"),
        "\ufeff" + LAYOUT,
        "\n\n" + "".join(f"\t  {line}  \n\n" for line in LAYOUT.splitlines()),
        LAYOUT.upper().replace("NONE", "None"),
        LAYOUT.lower().replace("none", "None"),
    ],
)
def test_a_layout_means_the_same_however_it_was_saved(text, tmp_path):
    clean = load_domain(saved(tmp_path, LAYOUT))
    assert (clean.name, list(clean.settings.grid), clean.settings.cook_time) == ("mine", GRID, 5)
    assert load_domain(saved(tmp_path, text, "other.LAYOUT")).definition() == clean.definition()


def test_a_task_file_overrides_a_layout_beside_it_or_a_named_one(tmp_path):
    saved(tmp_path, LAYOUT)
    keys = 'domain = "overcooked"\nlayout = "{}"\nhorizon = 50\ncook_time = 7\n'
    for layout, old_dynamics in (("mine.layout", False), ("Cramped_Room", True)):
        settings = load_domain(saved(tmp_path, keys.format(layout), "task.toml")).settings
        assert (settings.step_limit, settings.cook_time, settings.old_dynamics) == (50, 7, old_dynamics)
    with pytest.raises(InputError, match='add the line domain = "overcooked"'):
        load_domain(saved(tmp_path, 'layout = "mine.layout"', "task.toml"))
    with pytest.raises(InputError, match="did you mean 'cook_time'"):
        load_domain(saved(tmp_path, 'domain = "overcooked"\nlayout = "mine.layout"\ncooktime = 3', "task.toml"))
    with pytest.raises(InputError, match="grid cannot be overridden"):
        overcooked_v0.parallel_env("cramped_room", grid=GRID)


def test_a_layout_is_never_run(tmp_path):
    witness = tmp_path / "ran"
    with pytest.raises(InputError, match=r"mine\.layout: cook_time: should be a plain value"):
        load_domain(saved(tmp_path, LAYOUT.replace(": 5", f": open({str(witness)!r}, 'w')")))
    assert not witness.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one Python dictionary"),
        (LAYOUT.replace('"cook_time": 5,', '"cook_time" 5,'), "line 9"),
        ('{"cook_time": 5}', "grid: is missing"),
        ("{" + "[" * 1000, "line 1"),
        (LAYOUT + " " * 200_000, "the limit for a layout is 200,000"),
    ],
    ids=["empty", "syntax", "no grid", "nested", "long"],
)
def test_a_file_that_is_no_layout_is_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_domain(saved(tmp_path, text))


def test_an_unknown_key_in_a_layout_is_ignored_aloud():
    with pytest.warns(UserWarning, match="the pot's size is max_num_ingredients"):
        env = overcooked_v0.parallel_env({"grid": GRID, "num_items_for_soup": 2})
    assert env.domain.settings.max_num_ingredients == 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"grid": ["XXPXX", "O  2TX", "X1  X", "XDXSX"]}, "row 2 .* has 6 cells, but row 1 has 5"),
        ({"grid": ["XXPXX", "O ?2T", "X1  X", "XDXSX"]}, "row 2 .* unknown mark '\\?'"),
        ({"grid": ["XXPXX", "O  2T", "X1  X", "XD SX"]}, "row 4 .* floor on the rim"),
        ({"grid": ["XXPXX", "O  1T", "X1  X", "XDXSX"]}, "row 3 .* second start for player 1"),
        ({"grid": ["XXPXX", "O  3T", "X1  X", "XDXSX"]}, "no start 2"),
        ({"grid": ["XXPXX", "O   T", "X   X", "XDXSX"]}, "no start 1"),
        ({"grid": ["XXXXX", "O  2T", "X1  X", "XDXSX"]}, "no pot"),
        ({"grid": ["X" * 5000] * 3}, "the limit is 32"),
        ({"delivery_reward": 0, "onion_value": 1, "tomato_value": 1}, "delivery_reward or onion_value, not both"),
        ({"onion_time": 3}, "both onion_time and tomato_time"),
        ({"recipe_values": []}, "recipe_values should have one entry for each order"),
        ({"recipe_times": [1, 2], "start_all_orders": [ONIONS]}, "recipe_times should have one entry"),
        ({"start_all_orders": [{"ingredients": []}]}, "start_all_orders: .* 1 to 3 ingredients"),
        ({"start_all_orders": [ONIONS], "max_num_ingredients": 2}, "1 to 2 ingredients"),
        ({"start_all_orders": [ONIONS, ONIONS]}, "listed twice"),
        ({"start_all_orders": [{"ingredients": ["leek"]}]}, "start_all_orders.0.ingredients.0"),
        ({"start_all_orders": [ONIONS], "start_bonus_orders": [{"ingredients": ["onion"]}]}, "is not among"),
        ({"old_dynamics": True}, "old_dynamics needs"),
        ({"cook_time": -1}, "cook_time"),
        ({"horizon": 0}, "horizon: should be greater"),
        ({"onion_time": 9000, "tomato_time": 1}, "the limit is 10,000"),
        ({"rew_shaping_params": {"DISH_PICKUP_REWARD": 1}}, "PLACEMENT_IN_POT_REW: is missing"),
        ({"start_state": {"players": COOKS[:1]}}, "start_state: it has 1 players, but the grid has 2"),
        ({"start_state": {"players": [COOKS[0]] * 2}}, "player 1: .* not a free floor cell"),
        ({"start_state": {"players": COOKS, "objects": [{"name": "dish", "position": [2, 0]}]}}, "expected a soup"),
        ({"start_state": {"players": COOKS, "timestep": 400}}, "timestep is 400"),
    ],
)
def test_a_bad_kitchen_gets_a_message_that_names_the_row_or_key(keys, cause):
    with pytest.raises(InputError, match=cause):
        overcooked_v0.parallel_env({"grid": GRID} | keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"grid": ["PXXXX", "O  2T", "X1  X", "XDXSX"]}, "no cook can reach a pot"),
        ({"grid": ["XPXXXX", "O1XX2S", "XDXXXX"]}, "no dish can be brought to a pot and on to a serving hatch"),
        ({"grid": ["XPXXX", "T1  S", "XDXXO"], "start_all_orders": [ONIONS]}, "the ingredients of no order"),
        ({"start_all_orders": [ONIONS], "recipe_values": [0]}, "no order that can be cooked pays"),
        ({"cook_time": 400}, "every order cooks for longer than the horizon"),
    ],
)
def test_a_kitchen_in_which_no_soup_can_be_served_says_so(keys, cause, tmp_path):
    path = saved(tmp_path, repr({"grid": GRID} | keys))
    with pytest.raises(InputError, match=f"no soup can be served in this kitchen: {cause}"):
        make_batch(path)
    with pytest.warns(UserWarning, match=cause):
        overcooked_v0.parallel_env(path)


def test_a_task_files_way_of_giving_times_displaces_the_layouts(tmp_path):
    keys = 'domain = "overcooked"\nlayout = "asymmetric_advantages_tomato"\ncook_time = 10\nonion_value = 2'
    settings = load_domain(saved(tmp_path, keys, "task.toml")).settings
    assert (settings.cook_time, settings.onion_time, settings.onion_value, settings.tomato_value) == (10, None, 2, 13)
