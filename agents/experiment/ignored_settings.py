"""Which settings apply where. One that a user names, and that a run ignores in whole or in part, gets a warning."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from agents.config import FinetuneConfig
from taxi_il.core.domain import Domain
from taxi_il.training.config import TrainingConfig


@dataclass(frozen=True)
class Run:
    config: Any
    """Any trainer's, with nothing left to a default."""
    domain: Domain
    has_make_env: bool

    @property
    def is_offline(self) -> bool:
        """Whether it steps no world except to evaluate."""
        return bool(getattr(self.config, "demonstrations", None)) and not self.config.dagger

    @property
    def rollout_size(self) -> int:
        return self.config.num_envs * self.config.horizon

    @property
    def has_own_network(self) -> bool:
        return "network" in self.config.python_arguments

    @property
    def builds_network(self) -> bool:
        """A fine-tuned network comes from its clone, against which the network's settings are checked."""
        return not isinstance(self.config, FinetuneConfig)

    @property
    def has_special_network(self) -> bool:
        """One of ours other than the plain MLP. A user's domain may bring one that reads any setting."""
        network = self.domain.features_named(self.config.features).network
        return isinstance(network, str) and network.startswith("agents.") and not network.endswith(":mlp_pair")


class Rule(NamedTuple):
    settings: str
    """Their names, with spaces between."""
    holds: Callable[[Run], object]
    message: str
    """It follows the setting's name, and may quote the `run`."""


RULES = (
    Rule("task", lambda run: run.has_make_env, "does nothing with make_env, whose environments are played instead"),
    Rule(
        "env_id",
        lambda run: run.has_make_env and not run.config.env_id,
        "does nothing, since make_env makes one of taxi-il's own tasks",
    ),
    Rule("backend", lambda run: run.config.env_id, "does nothing with an outside environment, which plays itself"),
    Rule("backend", lambda run: len(run.domain.backends) == 1, "does nothing: only the simulator plays this task"),
    Rule(
        "workers buffer_capacity compile cuda_graphs",
        lambda run: run.is_offline,
        "does nothing when cloning demonstrations without dagger",
    ),
    Rule(
        "action_noise",
        lambda run: run.is_offline,
        "does nothing with demonstrations; set it in the task that you record",
    ),
    Rule("workers", lambda run: run.domain.is_simulated, "does nothing on the simulator, which uses threads"),
    Rule(
        "workers",
        lambda run: run.config.workers > run.config.num_envs,
        "is cut to {run.config.num_envs}, one for each environment; raise num_envs",
    ),
    Rule(
        "cuda_graphs", lambda run: run.config.device == "cpu" or not torch.cuda.is_available(), "does nothing on a CPU"
    ),
    Rule(
        "expert", lambda run: "expert" in run.config.python_arguments, "does nothing, since train was handed an expert"
    ),
    Rule("holdout", lambda run: not run.is_offline, "does nothing unless demonstrations are cloned without dagger"),
    Rule(
        "log_std_gain",
        lambda run: not getattr(run.domain.codec.action_space, "box_columns", ()),
        "is for Box actions alone",
    ),
    Rule("beta_decay", lambda run: not run.config.dagger, "does nothing without dagger"),
    Rule(
        "width depth orthogonal_init",
        lambda run: run.builds_network and run.has_own_network,
        "does nothing with a network of your own",
    ),
    Rule(
        "orthogonal_init",
        lambda run: run.builds_network and run.has_special_network,
        "does nothing with {run.config.features} features, whose network is not the plain MLP",
    ),
    Rule("sequence_length", lambda run: not run.config.memory, "does nothing without memory"),
    Rule("sequence_length", lambda run: run.is_offline, "does nothing with demonstrations, which are replayed whole"),
    Rule(
        "sequence_length",
        lambda run: run.config.sequence_length > run.config.horizon,
        "is cut to the rollout's {run.config.horizon} steps; raise horizon",
    ),
    Rule("shuffle_run_length", lambda run: run.config.memory, "does nothing with memory; see sequence_length"),
    Rule("choice_threshold", lambda run: run.config.memory, "does nothing with memory, which needs every step"),
    Rule("choice_threshold", lambda run: run.domain.codec.action_space.continuous, "is for Discrete actions alone"),
    Rule(
        "batch_size",
        lambda run: hasattr(run.config, "n_epochs") and run.config.batch_size > run.rollout_size,
        "is cut to the rollout's {run.rollout_size:,} samples; raise num_envs or horizon",
    ),
    Rule(
        "critic_warmup",
        lambda run: run.config.critic_warmup > -(-run.config.n_timesteps // run.rollout_size) // 2,
        "is cut to half of the run's iterations; raise n_timesteps",
    ),
    Rule("target_kl", lambda run: run.config.n_epochs == 1, "does nothing with one epoch; raise n_epochs"),
    Rule(
        "clip_range clip_value",
        lambda run: run.config.n_epochs == 1 and run.config.batch_size >= run.rollout_size,
        "does nothing with one gradient step for each rollout",
    ),
    Rule("clip_value", lambda run: not run.config.vf_coef, "does nothing while vf_coef is 0"),
    Rule(
        "gae_lambda",
        lambda run: not run.config.gamma or run.config.horizon == 1,
        "does nothing while gamma is 0 or horizon is 1",
    ),
)
"""A setting gets the message of the first rule that holds. A rule is asked only of a trainer with that setting."""


def chosen_settings(given: TrainingConfig, with_file: TrainingConfig, tuned: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the user picked. A `params.json` lists every setting, so there only an unusual value counts."""
    usual = {name: field.default for name, field in type(given).model_fields.items()} | dict(tuned)
    chosen = {name: value for name, value in with_file.given().items() if value != usual[name]}
    if with_file.model_fields_set >= with_file.MAY_CHANGE_ON_RESUME:
        chosen.pop("cuda_graphs", None)  # a whole run's file, which may be from a machine with a GPU
    is_read_from_file = given.names("task_definition")
    return chosen if is_read_from_file else chosen | given.given()


def warn_of_idle_settings(chosen: Mapping[str, Any], run: Run) -> None:
    for name, value in chosen.items():
        if not (value or type(run.config).model_fields[name].default):
            continue  # it turns off what was off anyway
        if rule := next((rule for rule in RULES if name in rule.settings.split() and rule.holds(run)), None):
            warnings.warn(f"{name} {rule.message.format(run=run)}", stacklevel=2)
