"""What the taxi's planners share."""

from typing import Any

from torch import Tensor

from experts.expert import Expert
from taxi_il.core.batch import Step
from taxi_il.domains.registry import domain_of
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.utils.errors import InputError


class TaxiExpert(Expert):
    def view(self, step: Step) -> Tensor:
        """The true state, even where the taxis see images."""
        return step.obs if step.state is None else step.state


def taxi_domain_of(source: Any) -> TaxiDomain:
    """Looks through any wrappers, for a policy that only reads the task's own observations."""
    domain = domain_of(getattr(source, "unwrapped", source))
    if not isinstance(domain, TaxiDomain):
        raise InputError(f"{domain.name} is not a taxi environment")
    return domain
