"""How settings name a domain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from taxi_il.core.domain import Domain
from taxi_il.domains.registry import defined_domain, domain_of, domain_with_id, load_domain
from taxi_il.utils.errors import InputError

EnvFactory = Callable[[], Any]


@dataclass(frozen=True)
class DomainRef:
    """The three settings that name a domain. An id comes first, then a definition, then the task's name or file."""

    task: str | None = None
    task_definition: dict[str, Any] | None = None
    env_id: str | None = None

    @classmethod
    def to(cls, domain: Domain) -> Self:
        return cls.described(domain.description())

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Self:
        return cls(description.get("task"), description.get("definition"), description.get("env_id"))

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def resolve(self, make_env: EnvFactory | None = None) -> Domain:
        """`make_env` comes before all three, and an id then only names its environments."""
        if make_env:
            return self._made_by(make_env)
        if self.env_id:
            return domain_with_id(self.env_id)
        task = "pickup3" if self.task is None else self.task
        return defined_domain(task, self.task_definition) if self.task_definition else load_domain(task)

    def _made_by(self, make_env: EnvFactory) -> Domain:
        if not callable(make_env):
            raise InputError("make_env should be a function that makes a new environment, such as `lambda: MyEnv()`")
        env = make_env()
        sample: Any = domain_of(env)
        env.close()
        # A task of ours needs no more of them, since the simulator plays it.
        return sample if sample.traits.is_simulated else sample.made_by(make_env, self.env_id)
