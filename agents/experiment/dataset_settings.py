"""What a dataset of demonstrations says about the run that learns from it."""

import warnings
from pathlib import Path

from agents.config import ImitationConfig
from taxi_il.core.domain import Domain
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.training.locations import seed_run
from taxi_il.training.run_folder import stored_params
from taxi_il.utils.errors import InputError


def settle_on_dataset(config: ImitationConfig, path: Path, asked: Domain | None) -> tuple[Domain, ImitationConfig]:
    """The run's domain and expert. Where the dataset names them, the settings may repeat but not contradict them."""
    dataset = Demonstrations.open(path)
    if params := _resumed_params(config):  # these name both, and the checkpoint knows the dataset by its content
        stored = config.read_params(params)
        reference = DomainRef(stored.get("task"), stored.get("task_definition"), stored.get("env_id"))
        return asked or reference.resolve(), config
    if not dataset.domain:
        if config.is_offline and config.names("expert") and not config.config:
            warnings.warn("expert does nothing with demonstrations, unless you also give --dagger", stacklevel=2)
        return asked or dataset.own_domain(), config
    recorded_on = DomainRef.to(dataset.domain).task_definition
    if asked and DomainRef.to(dataset.domain.aligned(asked).configured()).task_definition != recorded_on:
        raise InputError(f"{path} was recorded on {dataset.domain.name}, which {asked.name} is not")
    if not config.is_offline:
        return dataset.domain, config
    if config.names("expert") and config.expert != dataset.expert:
        raise InputError(
            f"{path} was recorded from the {dataset.expert} expert, not {config.expert}; "
            f"for {config.expert} to label new states, add --dagger"
        )
    return dataset.domain, config.changed(expert=dataset.expert)


def _resumed_params(config: ImitationConfig) -> Path | None:
    if not (config.resume and config.out):
        return None
    return stored_params(seed_run(config.out, config.seed) if config.seeds else config.out)
