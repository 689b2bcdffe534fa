"""Estimates with 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special


class Estimate(NamedTuple):
    """`low` and `high` are None where one sample gives no interval."""

    value: float
    low: float | None
    high: float | None


def mean_of(samples: np.ndarray) -> Estimate:
    """With Student's t interval."""
    mean = float(np.mean(samples))
    if len(samples) < 2:
        return Estimate(mean, None, None)
    margin = float(special.stdtrit(len(samples) - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(len(samples)))
    return Estimate(mean, mean - margin, mean + margin)


def finite_mean(samples: np.ndarray) -> Estimate | None:
    """Of the finite samples, if there are any."""
    return mean_of(samples[np.isfinite(samples)]) if np.isfinite(samples).any() else None


def share_of(flags: np.ndarray) -> Estimate:
    """With the Clopper-Pearson interval, which stays honest at 0% and 100%."""
    hits, misses = int(flags.sum()), int((~flags).sum())
    low = float(special.betaincinv(hits, misses + 1, 0.025)) if hits else 0.0
    high = float(special.betaincinv(hits + 1, misses, 0.975)) if misses else 1.0
    return Estimate(hits / len(flags), low, high)


def mean_across_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """Of runs that played the same starts. On each side, the margins for the seeds and for the starts add as errors do.

    The runs share their starts' luck, so that part does not shrink with their number.
    """
    mean, _, high = mean_of(np.array([estimate.value for estimate in estimates]))
    if high is None or any(estimate.low is None for estimate in estimates):
        return Estimate(mean, None, None)
    _, mean_low, mean_high = np.array(estimates).mean(0)
    below, above = np.hypot(high - mean, [mean - mean_low, mean_high - mean]).tolist()
    return Estimate(mean, mean - below, mean + above)


def gap_of(steps: np.ndarray, optimal_steps: np.ndarray) -> Estimate:
    """Mean steps over mean optimal steps, minus one. The interval is the delta method's, on paired episodes."""
    ratio = steps.mean() / optimal_steps.mean()
    return mean_of(ratio - 1 + (steps - ratio * optimal_steps) / optimal_steps.mean())
