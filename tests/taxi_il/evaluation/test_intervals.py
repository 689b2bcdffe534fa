import numpy as np
import pytest
from scipy import stats

from taxi_il.evaluation.intervals import Estimate, gap_of, mean_across_seeds, mean_of, share_of


@pytest.mark.parametrize("count", [2, 5, 1000])
def test_a_mean_has_students_interval(count):
    samples = np.random.default_rng(count).normal(3, 2, count)
    assert mean_of(samples) == pytest.approx((samples.mean(), *stats.ttest_1samp(samples, 0).confidence_interval()))


def test_one_sample_gives_no_interval():
    assert mean_of(np.array([4.0])) == (4, None, None)


@pytest.mark.parametrize("hits", [0, 1, 23, 49, 50])
def test_a_share_has_the_exact_binomial_interval(hits):
    assert share_of(np.arange(50) < hits) == pytest.approx((hits / 50, *stats.binomtest(hits, 50).proportion_ci()))


def test_the_gap_is_a_ratio_of_means_with_the_interval_of_a_paired_bootstrap():
    rng = np.random.default_rng(0)
    optimal = rng.integers(5, 60, 400).astype(float)
    steps = optimal + rng.poisson(3, 400)

    def gap(steps, optimal, axis=-1):
        return steps.mean(axis) / optimal.mean(axis) - 1

    expected = stats.bootstrap((steps, optimal), gap, paired=True, n_resamples=4000, random_state=rng)
    estimate = gap_of(steps, optimal)
    assert estimate.value == pytest.approx(gap(steps, optimal))
    assert estimate[1:] == pytest.approx(
        tuple(expected.confidence_interval), abs=0.1 * (estimate.high - estimate.low) / 2
    )


def test_the_mean_of_seeds_allows_for_the_starts_and_for_the_seeds():
    all_solved = share_of(np.ones(2000, bool))
    assert mean_across_seeds([all_solved] * 3) == pytest.approx(all_solved)
    assert all_solved.low < 0.9982
    exact = [Estimate(value, value, value) for value in (1.0, 2.0, 3.0)]
    assert mean_across_seeds(exact) == pytest.approx((2, 2 - 2.4841, 2 + 2.4841), abs=1e-4)
    noisy = [Estimate(value, value - 1, value + 1) for value in (1.0, 2.0, 3.0)]
    assert mean_across_seeds(noisy).high == pytest.approx(2 + (2.4841**2 + 1) ** 0.5, abs=1e-4)
