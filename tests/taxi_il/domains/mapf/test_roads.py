"""What is worked out from a map: dead ends, guidance and distances."""

import numpy as np
import pytest
from scipy import ndimage

from taxi_il.domains.mapf.dead_ends import dead_ends
from taxi_il.domains.mapf.floors import Floors
from taxi_il.domains.mapf.generators import generated
from taxi_il.domains.mapf.guidance import UNIT, move_costs
from taxi_il.domains.mapf.rules import AGE, CHECKSUM, GOAL_COL, ROW
from taxi_il.grid import STAY
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU
from tests.support.robots import arranged

UP, DOWN, LEFT, RIGHT = range(4)


def test_a_dead_end_leads_out_through_its_gate():
    floors = Floors(["...#..\n......\n...###"])
    exits, gates = (own[0] for own in dead_ends(floors))
    places = [(1, 2), (1, 3), (1, 4), (1, 5), (0, 4)]
    assert [exits[floors.cell_at(*place)] for place in places] == [STAY, LEFT, LEFT, LEFT, DOWN]
    assert gates[floors.cell_at(0, 5)] == floors.cell_at(1, 4)


@pytest.mark.parametrize("generator", ["random", "mazes"])
def test_following_the_exits_leaves_every_dead_end(generator):
    floors = Floors(generated(generator, 16, 11, 0.3, 0))
    for blocked, neighbours, exits in zip(floors.blocked, floors.neighbours, dead_ends(floors)[0], strict=True):
        cells = np.flatnonzero(~blocked)
        for _ in cells:
            cells = np.where(exits[cells] == STAY, cells, neighbours[cells, exits[cells] % STAY])
        assert (exits[cells] == STAY).all()
        rest = (~blocked & (exits == STAY)).reshape(floors.height, floors.width)
        assert ndimage.label(rest)[1] == ndimage.label(~blocked.reshape(rest.shape))[1]


def test_guidance_gives_two_aisles_opposite_directions_and_an_empty_road_none():
    floors = Floors(["..........\n.########.\n.........."])
    busy, empty, unguided = (
        move_costs(floors, robots, np.array([guided]))[0].astype(int)
        for robots, guided in ((12, True), (0, True), (12, False))
    )
    upper, lower = (busy[floors.cell_at(row, 5), LEFT] - busy[floors.cell_at(row, 4), RIGHT] for row in (0, 2))
    assert upper * lower < 0 and min(abs(upper), abs(lower)) >= UNIT / 2
    assert (unguided == UNIT).all() and (empty[~floors.blocked[0], STAY] == UNIT).all()


def test_a_one_shot_task_with_dead_ends_is_not_guided():
    rows, start = ["....", ".##.", "....", ".###"], ([[0, 0], [0, 1], [0, 2]], [[2, 3], [2, 2], [2, 1]])
    costs = {}
    for on_target in ("restart", "nothing"):
        domain, obs = arranged(rows, *start, on_target=on_target)
        costs[on_target] = domain.roads(CPU).scenes(obs).costs.unique().tolist()
    assert costs["nothing"] == [UNIT] != costs["restart"]


@pytest.mark.parametrize(("side", "age"), [(20, 90), (72, 30)])
def test_robots_age_more_slowly_on_a_large_map(side, age):
    domain, obs = arranged(["." * side] * side, [[0, 0]], [[5, 5]], guidance=False)
    obs[..., AGE] = 90
    assert domain.roads(CPU).scenes(obs).ages.item() == age


@pytest.mark.parametrize(
    ("entry", "value", "message"),
    [(CHECKSUM, 0, "every robot"), (CHECKSUM, 7, "another map"), (ROW, 40, "another map"), (GOAL_COL, 1, "wall")],
)
def test_observations_that_do_not_fit_the_map_are_refused(entry, value, message):
    domain, obs = arranged(["...", ".#."], [[0, 0], [0, 1]], [[1, 2], [1, 0]])
    obs[0, 0, entry] = value
    with pytest.raises(InputError, match=message):
        domain.roads(CPU).scenes(obs)
