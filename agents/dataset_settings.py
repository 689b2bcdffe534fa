"""What a dataset of demonstrations says about the run that learns from it."""

from pathlib import Path

from agents.config import ImitationConfig
from taxi_il.demonstrations import Demonstrations
from taxi_il.domain import Domain
from taxi_il.domains.reference import DomainRef
from taxi_il.errors import InputError


def settle_on_dataset(config: ImitationConfig, folder: Path, asked: Domain | None) -> tuple[Domain, ImitationConfig]:
    """The dataset's task and expert, which the settings may repeat but not contradict."""
    dataset = Demonstrations.open(folder)
    recorded_on = DomainRef.to(dataset.domain).task_definition
    if asked and DomainRef.to(dataset.domain.aligned(asked).configured()).task_definition != recorded_on:
        raise InputError(f"{folder} was recorded on {dataset.domain.name}, which {asked.name} is not")
    if config.names("expert") and config.expert != dataset.expert:
        raise InputError(f"{folder} was recorded from the {dataset.expert} expert, not {config.expert}")
    return dataset.domain, config.changed(expert=dataset.expert)
