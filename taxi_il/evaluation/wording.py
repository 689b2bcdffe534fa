"""How counts and metrics are written for people."""

import math
from collections.abc import Iterable

from taxi_il.core.scoring import RETURN, STEPS


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def title_of_mean(metric: str) -> str:
    return metric if metric.startswith(("mean_", "mean ")) else f"mean {metric}"


def decimal_places(metric: str, values: Iterable[float]) -> int:
    """Two, or for a domain's own metric, which may be tiny, enough to show three digits of the largest value."""
    largest = max(map(abs, values), default=0)
    return 2 if metric in (RETURN, STEPS) or not largest else max(2, 2 - math.floor(math.log10(largest)))
