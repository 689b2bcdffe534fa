"""What a domain may offer besides its worlds: a peer to race, charts, drawings, and diagnostics of failures."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from PIL import Image
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from taxi_il.core.domain import Domain


class Workload(NamedTuple):
    """For the benchmark: a call that takes `steps` environment steps."""

    run: Callable[[], object]
    steps: int


class Peer(NamedTuple):
    """What the benchmark holds a simulator against."""

    name: str
    workload: Callable[[int], Workload]
    """For a number of worlds. It raises `InputError` where the peer is not installed."""
    is_batched: bool = False


class Chart(NamedTuple):
    """A section of the report."""

    title: str
    caption: str
    figure: "Figure"


class Recording(ABC):
    """One episode, frame by frame."""

    domain: "Domain"
    """What to play it on."""
    steps_per_second: float = 4
    legend = "Each picture is the episode's end."
    """Of the `overview`."""

    @abstractmethod
    def keep(self, step: Step, batch: Any) -> None:
        """Note the one world of `batch`, at the start and after each step."""

    @abstractmethod
    def text(self, step: int, coloured: bool) -> str: ...

    @abstractmethod
    def picture(self, step: int) -> Image.Image: ...

    def overview(self) -> Image.Image:
        """The episode in one picture."""
        return self.picture(-1)


class Diagnostics(Protocol):
    """Tells more of a failed episode than its outcome does."""

    deadlock_window: int
    """An episode that runs out of time is deadlocked if its `work_left` has not fallen in so many steps."""

    def work_left(self, obs: Tensor) -> Tensor: ...

    def agent_failures(self, batch: BatchEnv) -> Tensor | None:
        """[envs]: the code of a failure that has struck an agent, though others may go on, or 0. None if all are 0."""
