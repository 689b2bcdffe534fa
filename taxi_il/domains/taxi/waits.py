"""How a day of requests is scored. A request that is never picked up, or never delivered, counts until the day ends."""

from functools import partial

import numpy as np

from taxi_il.core.scoring import Metric, Scoring
from taxi_il.domains.taxi.sim.records import NOT_YET
from taxi_il.domains.taxi.world.observations import can_die
from taxi_il.domains.taxi.world.options import Options


def dispatch_scoring(options: Options) -> Scoring:
    def over_requests(until: str, statistic: partial[float]) -> Metric:
        def measure(worlds: np.ndarray) -> list[float]:
            days = (steps_until(until, requests, options) for requests in requests_of(worlds))
            return [statistic(steps) if len(steps) else 0.0 for steps in days]

        return Metric(measure, higher_is_better=False)

    metrics = {
        "mean_wait": over_requests("picked_up", partial(np.mean)),
        "wait_p95": over_requests("picked_up", partial(np.percentile, q=95)),
        "time_to_delivery": over_requests("delivered", partial(np.mean)),
        "served": Metric(lambda worlds: worlds["num_picked_up"], higher_is_better=True),
        "missed": Metric(lambda worlds: worlds["num_requests"] - worlds["num_picked_up"], higher_is_better=False),
    }
    if any(map(can_die, options.taxis)):
        metrics["taxis_lost"] = Metric(lambda worlds: worlds["taxis"]["dead"].sum(1), higher_is_better=False)
    return Scoring(metrics=metrics, score="mean_wait")


def requests_of(worlds: np.ndarray) -> list[np.ndarray]:
    plain = np.asarray(worlds)
    return [requests[:count] for requests, count in zip(plain["requests"], plain["num_requests"], strict=True)]


def steps_until(event: str, requests: np.ndarray, options: Options) -> np.ndarray:
    """From each call to when it was `picked_up` or `delivered`."""
    return np.where(requests[event] == NOT_YET, options.step_limit or 0, requests[event]) - requests["step"]
