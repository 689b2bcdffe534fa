import numpy as np

from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.tasks import load_task
from taxi_il.evaluation.comparison import Comparison, NamedPolicy
from taxi_il.evaluation.episodes import Episodes
from taxi_il.reports.spread import spread_figure


def test_bars_hold_the_solved_episodes_and_failures_are_counted_apart():
    steps = np.array([10, 20, 13, 50, 50])
    outcomes = np.where(steps < 50, Outcome.SOLVED, Outcome.OUT_OF_TIME)
    optimal_steps = np.array([10, 20, 10, 10, np.inf])
    episodes = dict.fromkeys(("random", "bfs", "optimal"), Episodes(-steps, steps, outcomes))
    policies = [NamedPolicy(name, None) for name in episodes]
    (axes,) = spread_figure(Comparison(TaxiDomain(load_task("pickup3")), 0, policies, episodes, optimal_steps)).axes
    assert axes.get_title("left") == "bfs"
    assert {round(bar.get_center()[0]): bar.get_height() for bar in axes.patches if bar.get_height()} == {
        0: 0.5,
        3: 0.25,
    }
    assert axes.texts[0].get_text() == "failed: 25.00%\nworst solved: +3"
