"""How the task's score changed from one policy to another, on the same starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from taxi_il.core.domain import Domain
from taxi_il.evaluation.episodes import Episodes
from taxi_il.evaluation.intervals import Estimate, mean_of
from taxi_il.evaluation.wording import decimal_places, title_of_mean


@dataclass(frozen=True)
class Change:
    score: str
    """Its name."""
    sign: int
    """1 if more of it is better, and -1 if less is."""
    before: float
    difference: Estimate

    @classmethod
    def between(cls, before: Episodes, after: Episodes, domain: Domain) -> Self:
        old, new = before.scores(domain), after.scores(domain)
        return cls(domain.scoring.score, domain.scoring.sign, float(old.mean()), mean_of(new - old))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["score"], fields["sign"], fields["before"], Estimate(**fields["difference"]))

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"difference": self.difference._asdict()}

    @property
    def is_gain(self) -> bool:
        return self._lies_towards(self.sign)

    def __str__(self) -> str:
        """A sentence without its subject."""
        value, _, high = self.difference
        places = decimal_places(self.score, [self.before, self.before + value])
        margin = "" if high is None else f" ± {high - value:.{places + 1}f} (paired, 95%)"
        verdict = "a gain" if self.is_gain else "a loss" if self._lies_towards(-self.sign) else "no gain beyond noise"
        return (
            f"changed the {title_of_mean(self.score)} by {value:+.{places + 1}f}{margin}, "
            f"from {self.before:.{places}f} to {self.before + value:.{places}f}: {verdict}"
        )

    def in_percent(self) -> str:
        """To follow the sentence, where there is a gain or a loss, and a positive score to take a share of."""
        is_clear = self.before > 0 and (self._lies_towards(1) or self._lies_towards(-1))
        return f" of {abs(self.difference.value) / self.before:.1%}" if is_clear else ""

    def _lies_towards(self, sign: int) -> bool:
        """Whether the whole interval is on that side of zero."""
        _, low, high = self.difference
        return low is not None and high is not None and min(sign * low, sign * high) > 0
