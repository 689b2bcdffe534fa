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


def seed_for(purpose: Purpose, *numbers: int) -> int:
    return int(np.random.SeedSequence([int(purpose), *numbers]).generate_state(1, np.uint64)[0] >> np.uint64(1))
