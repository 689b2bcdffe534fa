import json
import math
from enum import Enum

import numpy as np
import pytest

from taxi_il import Action, Event, FuelType, InputError, ObservationType, maps
from taxi_il.domains.taxi.world.options import Options
from tests.support.reference import random_options

UNUSUAL_TYPES = {
    "num_taxis": np.int64(2),
    "max_fuel": [math.inf, np.int32(9)],
    "reward_table": {Event.MOVE: np.float32(-0.5)},
    "pickup_only": np.True_,
    "pickup_order": range(1),
    "domain_map": np.array(maps.SMALL_MAP),
}


@pytest.mark.parametrize("keywords", [UNUSUAL_TYPES, *(random_options(np.random.default_rng(n)) for n in range(10))])
def test_options_round_trip_as_strict_json(keywords):
    options = Options.from_keywords(keywords)
    assert Options.from_keywords(json.loads(json.dumps(options.keywords(), allow_nan=False))) == options


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"num_pasengers": 2}, "did you mean 'num_passengers'"),
        ({"num_passengers": "3"}, "num_passengers: should be a valid integer"),
        ({"pickup_only": 1}, "pickup_only: should be a valid boolean"),
        ({"max_fuel": 0}, "max_fuel: should be greater than or equal to 1"),
        ({"max_fuel": [1, 2]}, "max_fuel: has 2 values for 1 taxis"),
        ({"num_taxis": 33}, "num_taxis: .* 32"),
        ({"num_passengers": 129}, "num_passengers: .* 128"),
        ({"num_passengers": 100}, "needs 100 free cells, but the map has 84"),
        ({"pickup_order": [1]}, "pickup_order names passenger 1"),
        ({"pickup_order": 0}, "pickup_order: should be a list"),
        ({"dropoff_order": [0, 0]}, "dropoff_order names passenger 0 twice"),
        ({"domain_map": "big"}, "unknown map 'big'; did you mean 'BIG_MAP'"),
        ({"reward_table": {"PICK_UP": 1}}, "did you mean 'PICKUP'"),
        ({"reward_table": {"STEP": 1e300}}, "reward_table.STEP: should be less"),
        ({"stochastic_actions": {"north": {"north": 0.5}}}, "sum to 0.5"),
        ({"stochastic_actions": {"north": {"standby": 1}}}, "unknown action 'standby'"),
        ({"observation_type": "video"}, "observation_type: should be 'symbolic', 'image' or 'mixed'"),
        ({"field_of_view": -1}, "field_of_view: should be greater than or equal to 0"),
    ],
)
def test_a_bad_option_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        Options.from_keywords(keywords)


@pytest.mark.parametrize("ours", [Action, Event, FuelType, ObservationType])
def test_what_equals_one_of_our_enums_finds_it_in_a_set(ours):
    theirs = Enum(ours.__name__, {member.name: member.value for member in ours}, module="multi_taxi.utils.types")
    assert list(theirs) == list(ours) and set(theirs) == set(ours)
    for member in ours:
        for other in (*theirs, *ours, member.value, member.name):
            assert (other in {member}) == (member in {other}) == (member == other) == (other == member)
            assert (member != other) != (member == other)
