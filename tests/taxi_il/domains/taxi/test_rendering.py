import subprocess
import sys

import numpy as np
import pytest

from taxi_il import single_taxi_v0
from taxi_il.domains.taxi.drawing import Scene, draw_picture, render
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.options import Options

MAP = ["+-------+", "| : |F: |", "|X: : :G|", "+-------+"]
FLEET = Options.from_keywords(
    {"domain_map": MAP, "num_taxis": 2, "num_passengers": 2, "max_fuel": 9, "has_engine_control": True}
)


def observe(options, taxis, passengers):
    """Observations with these entries, by name, and zeros elsewhere."""
    shared = {f"passenger_{n}_{name}": value for n, own in enumerate(passengers) for name, value in own.items()}
    return np.array(
        [[(own | shared).get(name, 0) for name in observation_fields(options, n)] for n, own in enumerate(taxis)]
    )


def fleet(taxi=(), passenger=()):
    taxis = [
        {"remaining_fuel": 7, "engine_on": 1} | dict(taxi),
        {"location_row": 1, "location_col": 2, "is_dead": 1},
    ]
    passengers = [
        {"location_col": 1, "destination_row": 1, "destination_col": 1} | dict(passenger),
        {"destination_col": 3, "in_taxi_0": 1},
    ]
    return observe(FLEET, taxis, passengers)


def test_text_shows_the_map_and_all_that_is_on_it():
    assert render([FLEET], fleet(), "ansi").splitlines() == [
        "+-----------+",
        "|T0:P0|F :D1|",
        "|##:D0:x1:G |",
        "+-----------+",
        "T0 fuel 7/9, carries P1",
        "T1 dead, fuel 0/9, no riders",
        "delivered 0/2",
    ]


def test_an_environment_shows_a_pickup():
    env = single_taxi_v0.gym_env(domain_map=MAP, num_passengers=2, pickup_only=True, render_mode="ansi")
    env.reset(options={"start": {"taxis": [[0, 0]], "passengers": [[0, 1], [1, 1]]}})
    assert "|T0:P0|" in env.render()
    for action in ("east", "pickup", "west"):
        env.step(env.unwrapped.options.action_names(0).index(action))
    assert "|T0:  |" in env.render()
    assert env.render().endswith("T0 carries P0")


def test_human_mode_prints_plain_text_to_a_pipe(capsys):
    assert render([FLEET], fleet(), "human") is None
    assert capsys.readouterr().out == render([FLEET], fleet(), "ansi") + "\n"


@pytest.mark.parametrize(
    ("taxi", "passenger"),
    [
        ({"location_col": 3}, {}),
        ({"remaining_fuel": 2}, {}),
        ({"engine_on": 0}, {}),
        ({"is_dead": 1}, {}),
        ({}, {"location_col": 2}),
        ({}, {"destination_col": 3}),
        ({}, {"in_taxi_1": 1}),
        ({}, {"arrived": 1}),
    ],
)
def test_every_change_of_state_shows_in_a_picture_of_the_same_size(taxi, passenger):
    before, after = render([FLEET], fleet(), "rgb_array"), render([FLEET], fleet(taxi, passenger), "rgb_array")
    assert (after.dtype, after.shape) == (np.uint8, (*before.shape[:2], 3))
    assert (before != after).any()
    assert render([FLEET], fleet(), "ansi") != render([FLEET], fleet(taxi, passenger), "ansi")


@pytest.mark.parametrize("row", ["| | : |", "| :X: |", "| :F: |", "| :G: |"])
def test_a_picture_shows_walls_blocked_cells_and_stations(row):
    def picture(row):
        options = Options.from_keywords({"domain_map": ["+-----+", row, "+-----+"], "pickup_only": True})
        return render([options], observe(options, [{}], [{"location_col": 2}]), "rgb_array")

    assert (picture(row) != picture("| : : |")).any()


def test_history_is_drawn_as_a_trail():
    before, after = (Scene.read([FLEET], fleet({"location_row": 1, "location_col": col})) for col in (2, 3))
    assert draw_picture(after, [before, after]) != draw_picture(after)
    assert draw_picture(after, [after, after]) == draw_picture(after)


def test_passengers_are_read_from_a_taxi_that_is_still_observed():
    obs = fleet()
    obs[0] = -1
    text = render([FLEET], obs, "ansi")
    assert "|  :P0|F :D1|" in text
    assert "T0 dead" in text
    assert render([FLEET], obs, "rgb_array").shape == render([FLEET], fleet(), "rgb_array").shape


def test_a_crowded_world_keeps_its_columns_and_its_size():
    options = Options.from_keywords({"domain_map": "BIG_MAP_NO_OBS", "num_taxis": 8, "num_passengers": 20})
    taxis = [{"location_col": n} for n in range(8)]
    waiting = observe(options, taxis, [{"location_row": 1 + n // 18, "location_col": n % 18} for n in range(20)])
    aboard = observe(options, taxis, [{"in_taxi_7": 1}] * 20)
    rows = render([options], waiting, "ansi").splitlines()[:12]
    assert len(set(map(len, rows))) == 1
    assert "P19" in rows[3]
    assert render([options], waiting, "rgb_array").shape == render([options], aboard, "rgb_array").shape


def test_importing_it_loads_no_heavy_library():
    code = "import sys, taxi_il.domains.taxi.drawing; print(*{'torch', 'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
