"""Fine-tuning hands back the policy that it started from, unless it can show a gain."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from agents.agent import Agent
from taxi_il.evaluation.changes import Change
from taxi_il.evaluation.episodes import evaluate, validation_measures
from taxi_il.evaluation.partners import Pool, seated
from taxi_il.evaluation.wording import counted
from taxi_il.training.config import TrainingConfig
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.training.selection import Row, Selection, Weights

_FEWEST_STARTS = 50


class FinetuneSelection(Selection):
    """Validation picks a challenger among PPO's checkpoints, which meets the starting policy when the run ends.

    They play fresh starts, since the winner of many validations owes part of its score there to luck.
    """

    def __init__(self, agent: Agent, start: Weights | None, config: TrainingConfig, pool: Pool | None = None) -> None:
        """A resumed run finds its `start` in its checkpoint. One that was stored without it goes by validation."""
        super().__init__(validation_measures(agent.domain))
        self._agent, self._seed = agent, seed_for(Purpose.VERDICT, config.seed)
        self._pool, self._num_starts = pool, max(2 * config.eval_episodes, _FEWEST_STARTS)
        self._start, self._start_row = start, Row()
        self._challenger: Weights | None = None
        self._challenger_row = Row()
        self._verdict: Change | None = None

    def offer(self, row: Row, scores: Tensor | None, model: nn.Module) -> Weights | None:
        if self._start is None:
            return super().offer(row, scores, model)
        if not self.kept:
            self.kept = self._start_row = row
            return self._start
        if self._ranking.prefers(row, scores):
            self._challenger = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
            self._challenger_row, self._verdict = row, None
        return None

    @property
    def needs_verdict(self) -> bool:
        return self._challenger is not None and self._verdict is None

    def judge(self) -> Change:
        assert self._start is not None and self._challenger is not None
        agent, domain = self._agent, self._agent.domain
        before, after = (
            evaluate(
                seated(agent.with_weights(weights), self._pool),
                domain,
                self._num_starts,
                self._seed,
                agent.device,
                title,
            )
            for weights, title in ((self._start, "Evaluating the start"), (self._challenger, "Evaluating PPO's best"))
        )
        return Change.between(before, after, domain)

    def settle(self, verdict: Change) -> Weights:
        assert self._start is not None and self._challenger is not None
        self._verdict, self.kept = verdict, self._challenger_row if verdict.is_gain else self._start_row
        return self._challenger if verdict.is_gain else self._start

    def summary(self, best_file: object) -> str:
        if not self._verdict:
            return super().summary(best_file)
        kept = "the fine-tuned policy" if self._verdict.is_gain else "the starting policy"
        days = self._agent.domain.traits.recorded_days
        starts = f"{self._num_starts:,} fresh starts" + f" of the same {counted(days, 'validation day')}" * bool(days)
        return (
            f"On {starts}, PPO's best checkpoint (step {self._challenger_row['steps']:,}) "
            f"{self._verdict}. Kept {kept} as {best_file}."
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "start": self._start,
            "start_row": self._start_row,
            "challenger": self._challenger,
            "challenger_row": self._challenger_row,
            "verdict": self._verdict and self._verdict.as_json(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if state.get("start"):
            self._start, self._start_row = state["start"], state["start_row"]
            self._challenger, self._challenger_row = state["challenger"], state["challenger_row"]
            self._verdict = state["verdict"] and Change.from_json(state["verdict"])
