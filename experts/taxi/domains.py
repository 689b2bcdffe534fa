"""Finds the task that a planner is to play."""

from typing import Any

from taxi_il.domains.registry import domain_of
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.utils.errors import InputError


def taxi_domain_of(source: Any) -> TaxiDomain:
    """Looks through any wrappers, for a policy that only reads the task's own observations."""
    domain = domain_of(getattr(source, "unwrapped", source))
    if not isinstance(domain, TaxiDomain):
        raise InputError(f"{domain.name} is not a taxi environment")
    return domain
