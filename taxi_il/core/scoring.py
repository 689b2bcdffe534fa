"""What episodes are judged by."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import product
from typing import Any

import numpy as np

from taxi_il.utils.errors import InputError, not_among

SUCCESS = 1
"""The code of a `Scoring`'s first outcome."""
RETURN, STEPS = "return", "steps"
"""The two metrics that every domain has."""

_BUILT_IN_COLUMNS = (
    *(RETURN, STEPS, "policy", "name", "features", "actions", "sample", "seeds", "solved", "optimal", "failures"),
    *("mean_return", "mean_steps", "steps_when_solved", "gap", "gap_to_bound", "played_optimally", "deadlocks"),
)
_COLUMN_ENDINGS = ["".join(parts) for parts in product(("", "_vs_expert", "_vs_clone"), ("", "_low", "_high"))]


@dataclass(frozen=True)
class Metric:
    """A figure for each episode, such as throughput or mean wait."""

    function: Callable[[Any], Any]
    """From a record array of worlds, as their episodes ended, to a number for each; NaN where there is none."""
    _: KW_ONLY
    higher_is_better: bool


@dataclass(frozen=True)
class Scoring:
    """What an episode is judged by, besides its return."""

    outcomes: tuple[str, ...] = ()
    """How an episode can end, for the codes from 1 up. The first is success."""
    minimizes_steps: bool = False
    """Whether the aim is to succeed soon, so that policies are compared in steps and not in return."""
    metrics: Mapping[str, Metric] = field(default_factory=dict, hash=False)
    """The domain's own, by name."""
    score: str = ""
    """The metric by which policies are ranked. By default the return, or with `minimizes_steps` the steps."""

    def __post_init__(self) -> None:
        self._check_declarations()
        scores = [STEPS] if self.minimizes_steps else [RETURN, *self.metrics]
        object.__setattr__(self, "score", self.score or scores[0])
        if self.score not in scores:
            raise not_among("score, with minimizes_steps" if self.minimizes_steps else "score", self.score, scores)

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        metric = self.metrics.get(self.score)
        return 1 if (metric.higher_is_better if metric else self.score == RETURN) else -1

    @property
    def failures(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.outcomes, start=SUCCESS) if code != SUCCESS}

    def name_of(self, code: int) -> str:
        return self.outcomes[code - 1].replace("_", " ") if 0 < code <= len(self.outcomes) else "ended"

    def measure(self, worlds: np.ndarray) -> dict[str, np.ndarray]:
        """Each of the domain's own metrics, for worlds whose episodes have ended."""
        measured = self.apply_metrics(worlds)
        for name, values in measured.items():
            if np.isinf(values).any():
                raise InputError(f"the metric {name!r} is infinite in an episode; give NaN where it has no value")
            # If such episodes were left out, a policy that served nobody in the hard ones would rank first.
            if name == self.score and np.isnan(values).any():
                raise InputError(
                    f"the metric {name!r} is NaN in an episode, but a score needs a value in every one; "
                    "give such episodes one, such as the worst possible"
                )
        return measured

    def apply_metrics(self, worlds: np.ndarray) -> dict[str, np.ndarray]:
        """Like `measure`, but any numbers will do, so the worlds may be in the middle of their episodes."""
        measured = {}
        for name, metric in self.metrics.items():
            try:
                with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 is the usual way to say "no value"
                    given = metric.function(worlds.copy().view(_Worlds))
                    values: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
            except Exception as error:
                raise InputError(f"the metric {name!r} raised {error!r}") from error
            if values.shape != worlds.shape:
                raise InputError(
                    f"the metric {name!r} should give one number for each world, shaped {worlds.shape}, "
                    f"not {values.shape}"
                )
            measured[name] = values
        return measured

    def _check_declarations(self) -> None:
        if not isinstance(self.metrics, Mapping):
            raise InputError(f"metrics should be a dict from names to Metrics, not {self.metrics!r:.60}")
        names = (*_BUILT_IN_COLUMNS, *self.outcomes, *(f"{cause}_step" for cause in self.failures))
        taken = {name + ending for name in names for ending in _COLUMN_ENDINGS}
        for name, metric in self.metrics.items():
            if not (isinstance(name, str) and name.isprintable() and name.strip()):
                raise InputError(f"a metric's name should be one line of text, not {name!r}")
            if not (isinstance(metric, Metric) and callable(metric.function) and metric.higher_is_better in (0, 1)):
                raise InputError(f"the metric {name!r} should be Metric(function, higher_is_better=True or False)")
            columns = {name.replace(" ", "_") + ending for ending in _COLUMN_ENDINGS}
            if clashes := columns & taken:
                raise InputError(f"the metric {name!r} would be a second column {min(clashes)!r}; choose another name")
            taken |= columns


class _Worlds(np.recarray):
    """In a plain record array, a field called `size` would read as the number of worlds."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in (super().__getattribute__("dtype").names or ())
        return self[name] if is_field else super().__getattribute__(name)
