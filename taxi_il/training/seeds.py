"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """The starts that choose the best checkpoint are neither trained on nor reported."""

    TRAINING = 1
    VALIDATION = 2
    TEST = 3
    WEIGHTS = 4
    SAMPLING = 5
    VERDICT = 6
    HOLDOUT = 7
    PARTNERS = 8


class _Seed(int):
    purpose: Purpose


def seed_for(purpose: Purpose, *numbers: int) -> int:
    seed = _Seed(np.random.SeedSequence([int(purpose), *numbers]).generate_state(1, np.uint64)[0] >> np.uint64(1))
    seed.purpose = purpose
    return seed


def purpose_of(seed: int) -> Purpose | None:
    """For a domain that replays recorded episodes, and so must keep some apart for each purpose. A user's has none."""
    return seed.purpose if isinstance(seed, _Seed) else None
