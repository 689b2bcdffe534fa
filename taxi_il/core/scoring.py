"""What episodes are judged by."""

from dataclasses import dataclass

SUCCESS = 1
"""The code of a `Scoring`'s first outcome."""


@dataclass(frozen=True)
class Scoring:
    """What an episode is judged by, besides its return."""

    outcomes: tuple[str, ...] = ()
    """How an episode can end, for the codes from 1 up. The first is success."""
    minimizes_steps: bool = False
    """Whether the aim is to succeed soon, so that policies are compared in steps and not in return."""

    @property
    def score(self) -> str:
        """The measure by which policies are ranked."""
        return "steps" if self.minimizes_steps else "return"

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return -1 if self.minimizes_steps else 1

    @property
    def failures(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.outcomes, start=SUCCESS) if code != SUCCESS}

    def name_of(self, code: int) -> str:
        return self.outcomes[code - 1].replace("_", " ") if 0 < code <= len(self.outcomes) else "ended"
