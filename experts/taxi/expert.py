"""What the taxi's planners share."""

from torch import Tensor

from experts.expert import Expert
from taxi_il.core.batch import Step


class TaxiExpert(Expert):
    def view(self, step: Step) -> Tensor:
        """The true state, even where the taxis see images."""
        return step.obs if step.state is None else step.state
