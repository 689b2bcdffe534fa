"""Features of worlds small enough to check by eye."""

import pytest
import torch

from taxi_il import InputError, map_preprocess, multi_taxi_v0, single_taxi_v0
from taxi_il.domains.registry import domain_of
from taxi_il.domains.taxi.features import grid, routes, symbolic
from taxi_il.domains.taxi.features.potential import bonus_left
from taxi_il.utils.hardware import CPU

WALLED = ["+-----+", "| | :F|", "| : : |", "+-----+"]
SOUTH, NORTH, EAST, WEST, PICKUP, DROPOFF = range(6)
START = {"taxis": [[0, 0]], "passengers": [[0, 1], [0, 0]], "destinations": [[1, 2], [1, 1]]}


def features_of(kind, actions=(), **options):
    env = single_taxi_v0.gym_env(domain_map=WALLED, num_passengers=2, **options)
    obs, _ = env.reset(options={"start": START})
    for action in actions:
        obs = env.step(action)[0]
    return map_preprocess(env, obs, kind)


def leads(row, num_actions=6):
    return row[routes.FIRST_ACTION : routes.FIRST_ACTION + num_actions].nonzero()[0].tolist()


def test_routes_go_round_walls():
    far, here = features_of("routes")
    assert (far[routes.DISTANCE], far[routes.ONWARD_LEG], leads(far)) == (3, 2, [SOUTH])
    assert (here[routes.DISTANCE], leads(here)) == (0, [PICKUP])
    # From the first passenger's stop and destination, to the second's stop and destination.
    assert far[-routes.NUM_LINKS :].tolist() == [3, 1, 3, 1]


def test_a_full_taxi_is_offered_only_its_drop_off():
    waiting, rider = features_of("routes", [PICKUP], max_capacity=1)
    assert (waiting[routes.PRESENT], waiting[routes.IS_OPEN], waiting[routes.NO_SEAT], leads(waiting)) == (1, 0, 1, [])
    assert (rider[routes.DISTANCE], rider[routes.HAS_ONWARD_LEG], leads(rider)) == (2, 0, [SOUTH])


@pytest.mark.parametrize(("max_fuel", "is_safe"), [(5, 0), (6, 1)])
def test_a_stop_is_safe_if_a_station_is_in_range_afterwards(max_fuel, is_safe):
    # Three moves, the pickup and one more move, with a unit left on reaching the station.
    far, _, station = features_of("routes", max_fuel=max_fuel)
    assert far[routes.IS_SAFE] == is_safe
    assert (station[routes.IS_STATION], station[routes.DISTANCE], station[routes.IS_SAFE]) == (1, 4, 1)


def test_only_the_distance_and_the_way_change_as_a_lone_taxi_drives():
    before, after = features_of("routes"), features_of("routes", [SOUTH])
    changed = set((before != after).nonzero()[1].tolist())
    assert routes.DISTANCE in changed
    assert changed <= {routes.DISTANCE, *range(routes.FIRST_ACTION, routes.FIRST_ACTION + 6)}


@pytest.mark.parametrize("sees", [True, False])
def test_a_taxi_minds_another_only_if_it_can_see_it(sees):
    env = multi_taxi_v0.parallel_env(
        domain_map=WALLED, num_taxis=2, pickup_only=True, can_collide=True, can_see_other_taxi_info=sees
    )
    obs, _ = env.reset(options={"start": {"taxis": [[1, 0], [1, 2]], "passengers": [[0, 1]]}})
    stop, *next_cells = map_preprocess(env, obs, "routes")["taxi_1"]
    assert stop[routes.RIVAL_DISTANCE] == 2 * sees
    assert next_cells[WEST][routes.FROM_LOWER_TAXI.on_nearest_way] == sees
    assert next_cells[NORTH][routes.FROM_LOWER_TAXI.within_reach] == 0


def test_symbolic_features_know_nothing_of_walls():
    env = single_taxi_v0.gym_env(domain_map=[row.replace("| | :", "| : :") for row in WALLED], num_passengers=2)
    on_open_map = map_preprocess(env, env.reset(options={"start": START})[0])
    assert (features_of("symbolic") == on_open_map).all()
    assert on_open_map[:, [symbolic.STOP_ROW, symbolic.STOP_COL]].tolist() == START["passengers"]


def test_a_rider_is_shown_at_its_destination():
    rider = features_of("symbolic", [PICKUP])[1]
    assert [rider[symbolic.STOP_ROW], rider[symbolic.STOP_COL]] == START["destinations"][1]


def test_grid_planes_are_centred_on_the_taxi():
    planes = features_of("grid", [PICKUP])
    assert planes.shape == (grid.NUM_PLANES, 3, 5)
    assert planes[: grid.TO_PICK_UP, 1, 2].tolist() == [grid.FULL, 0, 0, 0]
    assert torch.tensor(planes[grid.TO_PICK_UP]).nonzero().tolist() == [[1, 3]]
    assert torch.tensor(planes[grid.TO_DROP_OFF]).nonzero().tolist() == [[2, 3]]


def test_the_potential_is_the_bonus_still_to_collect():
    domain = domain_of("pickup3")
    one_aboard = torch.tensor([[[0, 0, 0, 0, 1, 2, 2, 0, 3, 3, 0]]])
    assert bonus_left(domain.tables(CPU), one_aboard).tolist() == [[200]]


def test_only_routes_serve_many_maps():
    with pytest.raises(InputError, match="needs routes"):
        (domain := domain_of("general")).features["symbolic"].preprocessor(domain, CPU)
