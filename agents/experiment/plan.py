"""A run on its way to being settled."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taxi_il.core.domain import Domain
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.training.config import TrainingConfig
from taxi_il.utils.errors import InputError

TASK_SETTINGS = ("task", "task_definition", "task_definition_of")
DOMAIN_SETTINGS = (*TASK_SETTINGS, "env_id")


@dataclass
class Plan:
    """Each step of `planning.py` fills in some of it. After the last, nothing in `config` is left to a default."""

    config: Any
    make_env: EnvFactory | None
    own_parts: tuple[str, ...]
    """Which of `network`, `expert` and `partners` the user supplies."""
    sources: dict[str, str]
    """Where each setting of `config` that has been set comes from."""
    domain: Domain = field(init=False)
    is_domain_chosen: bool = False
    """If not, `domain` is the default, which gives way to that of a dataset, a clone or a stored run."""
    out: Path = field(init=False)

    def take(self, config: TrainingConfig, source: object, domain: Domain | None = None) -> None:
        """Whatever `config` adds or changes comes from `source`."""
        before = self.config.given()
        news = [name for name, value in config.given().items() if name not in before or value != before[name]]
        self.config, self.sources = config, self.sources | dict.fromkeys(news, str(source))
        if domain:
            self.sources |= {} if self.is_domain_chosen else dict.fromkeys(DOMAIN_SETTINGS, str(source))
            self.domain, self.is_domain_chosen = domain, True

    def __str__(self) -> str:
        """A line for each setting, with its value and its source."""
        settings = self.config.params() | {"device": self.config.device, "out": str(self.out)}
        lines = {
            f"{name} = {json.dumps(value)}": self.sources.get(name, "the default")
            for name, value in settings.items()
            if name not in ("format_version", "trainer", "task_definition", "task_definition_of")
        }
        return "\n".join(f"{line:36} # {source}" for line, source in lines.items())


def reference_in(config: TrainingConfig) -> DomainRef:
    return DomainRef(config.task if config.was_set("task") else None, config.task_definition, config.env_id)


def stored_domain(reference: DomainRef, make_env: EnvFactory | None, source: object, python_arguments: Any) -> Domain:
    """After a run with `make_env`, the id is only a name, even if Gymnasium knows an environment by it."""
    if make_env or not reference.env_id:
        return reference.resolve(make_env)
    if "make_env" in python_arguments:
        raise InputError(f"{source} is of a run on a make_env; pass it again, as train(..., make_env=)")
    try:
        return reference.resolve()
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. If {source} is of a run on a make_env, pass it again") from None
