"""Which of a run's checkpoints is its best."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

Row = dict[str, float]
"""Of `metrics.jsonl`."""
Weights = Mapping[str, Tensor]

_NEAR_TIE = 0.01
"""Of the top score. It keeps a few noisy episodes from excusing a large loss."""


@dataclass
class Ranking:
    """Follows the top checkpoint by `measures`. A later one that is behind it by no more than noise is preferred.

    The highest of many noisy scores is mostly luck, and more training is the better guess.
    """

    measures: Mapping[str, int]
    """Metrics in order of importance, each with 1 if more is better and -1 if less is."""
    top: Row = field(default_factory=dict)
    top_scores: Tensor | None = None
    """In each validation episode."""

    def prefers(self, row: Row, scores: Tensor | None) -> bool:
        """Whether this row's checkpoint is the best so far."""
        if not row.keys() >= self.measures.keys():
            return False
        own, top = (
            [sign * one[name] for name, sign in self.measures.items() if name in self.top] for one in (row, self.top)
        )
        if own >= top:
            self.top, self.top_scores = row, scores
            return True
        if scores is None or self.top_scores is None or scores.shape != self.top_scores.shape or len(scores) < 2:
            return False
        two_standard_errors = 2 * float((scores - self.top_scores).std()) / len(scores) ** 0.5
        return top[0] - own[0] < min(two_standard_errors, _NEAR_TIE * abs(top[0]))


class Selection:
    """Keeps the checkpoint that its ranking prefers."""

    def __init__(self, measures: Mapping[str, int]) -> None:
        self._ranking = Ranking(measures)
        self.kept: Row = {}
        """The row of the best checkpoint."""

    def offer(self, row: Row, scores: Tensor | None, model: nn.Module) -> Weights | None:
        """The weights to keep from now on, if this row changes them. `scores` are its validation episodes'."""
        if not self._ranking.prefers(row, scores) and self.kept:
            return None
        self.kept = row
        return model.state_dict()

    @property
    def needs_verdict(self) -> bool:
        """Whether `judge` and `settle` must follow the last row."""
        return False

    def judge(self) -> Any:
        """Plays episodes and changes nothing, so that it can be broken off."""
        raise NotImplementedError

    def settle(self, verdict: Any) -> Weights:
        """The weights to keep, given what `judge` returned."""
        raise NotImplementedError

    def summary(self, best_file: object) -> str:
        name = next(name for name in (*self._ranking.measures, "eval_return") if name in self.kept)
        kept = f"{best_file} is from step {self.kept['steps']:,}, with {name} {self.kept[name]:.5g}."
        return kept if self.kept["steps"] else f"{kept} No later checkpoint did better than the start."

    def state_dict(self) -> dict[str, Any]:
        return {"kept": self.kept, "top": self._ranking.top, "top_scores": self._ranking.top_scores}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.kept, self._ranking.top, self._ranking.top_scores = state["kept"], state["top"], state["top_scores"]
