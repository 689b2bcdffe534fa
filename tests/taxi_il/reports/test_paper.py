import pytest

from taxi_il.evaluation.intervals import Estimate
from taxi_il.reports.paper import rounded_mean, rounded_share


@pytest.mark.parametrize(
    ("value", "margin", "style", "text"),
    [
        (51.634, 0.587, ".2f", "51.6 ± 0.6"),
        (51.634, 0.147, "+.3f", "+51.63 ± 0.15"),
        (1987.3, 42.0, ".2f", "1990 ± 40"),
        (-0.01, 0.5, ".2f", "0.0 ± 0.5"),
        (0.00681, 0.00152, ".2%", "0.68% ± 0.15%"),
        (260.0, 0.0, ".2f", "260"),
        (0.30000001, 1e-9, ".2f", "0.3"),
        (123456.7, None, ".2f", "123457"),
    ],
)
def test_a_mean_has_the_digits_that_its_margin_supports(value, margin, style, text):
    bounds = (None, None) if margin is None else (value - margin, value + margin)
    assert rounded_mean(Estimate(value, *bounds), style) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [
        ((0.832, 0.794, 0.862), "83% [79, 86]"),
        ((1, 0.99963, 1), "100.00% [99.96, 100.00]"),
        ((0.998, 0.96, 1), "99.8% [96.0, 100.0]"),
    ],
)
def test_a_share_is_rounded_but_never_up_to_all(share, text):
    assert rounded_share(Estimate(*share), True) == text
