"""POGEMA cannot share this environment, so its recorded episodes stand in for it."""

from pathlib import Path

import pytest
import torch

from benchmarks.against_pogema import peer, play
from taxi_il import InputError
from taxi_il.core.policy import Policy
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.rules import GOAL_COL, GOAL_ROW
from tests.support.robots import recorded_episodes

EPISODE = next(own for own in recorded_episodes() if own["metrics"].get("avg_throughput", 0) > 0.3)


class Recorded(Policy):
    """Both the peer and the policy. With `is_idle`, the policy departs from the recording."""

    def __init__(self, is_idle=False):
        self.steps, self.goals = list(EPISODE["steps"]), [list(own) for own in EPISODE["start"]["goals"]]
        self.is_idle = is_idle

    def ask(self, method, **_):
        step = self.steps.pop(0) if method == "step" else {"agents": EPISODE["start"]["agents"], "rewards": []}
        for own, reward in zip(self.goals, step["rewards"], strict=False):
            del own[: int(reward)]
        metrics = None if self.steps else EPISODE["metrics"]
        return {"agents": [step["agents"]], "goals": [[own[0] for own in self.goals]], "metrics": [metrics]}

    def act(self, obs):
        assert obs[0, :, [GOAL_ROW, GOAL_COL]].tolist() == [own[0] for own in self.goals]
        return torch.tensor([self.steps[0]["actions"]]) * (not self.is_idle)


def played(recorded):
    task = Mapf(maps=[EPISODE["map"]], num_agents=len(recorded.goals), step_limit=EPISODE["step_limit"])
    return play(recorded.ask, task, recorded, range(1))


def test_a_policy_sees_the_peers_goals_and_refused_moves_are_counted():
    before, moves, made = EPISODE["start"]["agents"], 0, 0
    for step in EPISODE["steps"]:
        moves += sum(map(bool, step["actions"]))
        before, made = step["agents"], made + sum(map(list.__ne__, before, step["agents"]))
    assert moves > made
    assert played(Recorded()) == ([EPISODE["metrics"]], moves, moves - made)


def test_it_stops_where_the_simulators_disagree():
    with pytest.raises(RuntimeError, match="disagree after step 1"):
        played(Recorded(is_idle=True))


@pytest.mark.parametrize(("python", "message"), [("absent/python", "cannot run"), ("false", "needs pogema==1.4.0")])
def test_a_python_without_pogema_gets_a_message(python, message):
    with pytest.raises(InputError, match=message), peer(Path(python)) as ask:
        ask("state")
