"""Warns of a setting that a user names and the run ignores. Each setting lists its own cases, as `Ignored`."""

import warnings
from dataclasses import dataclass
from typing import Any

import torch

from agents.algorithms.sample_unit import samples_in_a_step
from agents.config import FinetuneConfig, PpoConfig
from agents.experiment.plan import Plan
from agents.experiment.presets import tuned_settings
from agents.registry import Network, network_for
from taxi_il.training.config import Ignored, TrainingConfig


@dataclass
class Run:
    """What the cases may ask about: any setting, as an attribute, and the facts below."""

    plan: Plan

    def __post_init__(self) -> None:
        config, domain = self.plan.config, self.plan.domain
        self.traits, self.action_space = domain.traits, domain.codec.action_space
        self.has_make_env, self.is_offline = bool(self.plan.make_env), getattr(config, "is_offline", False)
        self.rollout_steps = config.num_envs * config.horizon
        self.rollout_size = self.rollout_steps * (
            samples_in_a_step(config, domain) if isinstance(config, PpoConfig) else 1
        )
        self.is_on_cpu = config.device == "cpu" or not torch.cuda.is_available()
        # A fine-tuned network comes from its clone, against which the network's settings are checked.
        builds_network = not isinstance(config, FinetuneConfig)
        self.has_own_network = builds_network and "network" in config.python_arguments
        self.has_special_network = builds_network and network_for(domain, config.features) != Network()

    def __getattr__(self, setting: str) -> Any:
        return getattr(self.plan.config, setting)


def warn_of_ignored_settings(plan: Plan, flags: TrainingConfig, with_file: TrainingConfig) -> None:
    """A `params.json` lists every setting, so there only an unusual value counts as named."""
    fields, run = type(flags).model_fields, Run(plan)
    usual = {name: field.default for name, field in fields.items()} | tuned_settings(plan.domain, plan.config)
    chosen = {name: value for name, value in with_file.given().items() if value != usual[name]}
    if with_file.model_fields_set >= with_file.MAY_CHANGE_ON_RESUME:
        chosen.pop("cuda_graphs", None)  # a whole run's file, which may be from a machine with a GPU
    is_read_from_file = flags.was_set("task_definition")
    for name, value in (chosen if is_read_from_file else chosen | flags.given()).items():
        if not (value or fields[name].default):
            continue  # it turns off what was off anyway
        if case := next((case for case in fields[name].metadata if isinstance(case, Ignored) and case.when(run)), None):
            warnings.warn(f"{name} {case.message.format(run=run)}", stacklevel=2)
