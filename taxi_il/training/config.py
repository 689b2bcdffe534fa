"""The settings that every trainer has. A config class is also its command's flags, and its `params.json`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from taxi_il.training.migrations import FORMAT_VERSION, upgrade_params
from taxi_il.utils.errors import InputError, check_format_version, read_text, validating
from taxi_il.utils.validation import NO_FLAG, Checked, Flag

# The ceilings keep arithmetic on these within int64 and float32.
Count = Annotated[int, Field(ge=1, le=10**15)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, le=10**9)]
NonNegative = Annotated[float, Field(ge=0, le=10**9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Ignored:
    """A case in which a run ignores a setting, in whole or in part. The first that holds gives its warning."""

    when: Callable[[Any], object]
    """Of a `Run`, from `agents/experiment/ignored_settings.py`."""
    message: str
    """It follows the setting's name, and may quote the `run`."""


OFFLINE = Ignored(lambda run: run.is_offline, "does nothing when cloning demonstrations without dagger")
_OWN_NETWORK = Ignored(lambda run: run.has_own_network, "does nothing with a network of your own")


class TrainingConfig(Checked):
    """A setting that is not given takes its value from --config, then from the task's tuned defaults."""

    trainer: ClassVar[str]
    shows_defaults: ClassVar[bool] = False
    NOT_STORED: ClassVar[set[str]] = {
        "out",
        "resume",
        "overwrite",
        "config",
        "seeds",
        "device",
        "preset_for",
        "print_config",
    }
    """These say where and how to run an experiment, and are no part of it."""
    MAY_CHANGE_ON_RESUME: ClassVar[set[str]] = {
        "n_timesteps",
        "eval_every",
        "workers",
        "threads",
        "compile",
        "cuda_graphs",
        "tensorboard",
    }

    task: Annotated[
        str, Ignored(lambda run: run.has_make_env, "does nothing with make_env, whose environments are played instead")
    ] = "pickup3"
    """A named task, a TOML, layout or .map file, or a Python file that registers a domain. Default: that of the
    run's inputs, such as --config, --init or --demonstrations, else pickup3."""
    task_definition: Annotated[dict[str, Any] | None, NO_FLAG] = None
    """The task written out, so that `params.json` re-runs without the task's files."""
    task_definition_of: Annotated[str | None, NO_FLAG] = None
    """The task that was written out. It shows whether `task` has since been edited."""
    python_arguments: Annotated[tuple[Literal["make_env", "network", "expert", "partners"], ...], NO_FLAG] = ()
    """What `train` was handed that no file can hold, and that a resume or a repeat therefore needs again."""
    env_id: Annotated[
        str | None,
        Ignored(
            lambda run: run.has_make_env and not run.env_id,
            "does nothing, since make_env makes one of taxi-il's own tasks",
        ),
    ] = None
    """Instead of a task: a Gymnasium id, `module:Env-v0`, or `module:parallel_env` for PettingZoo."""
    backend: Annotated[
        str,
        Ignored(lambda run: run.env_id, "does nothing with an external environment, which plays itself"),
        Ignored(lambda run: len(run.traits.backends) == 1, "does nothing: only the simulator plays this task"),
    ] = "simulator"
    """What plays a task: our compiled simulator, or another that its domain offers, such as multi_taxi."""
    features: str | None = None
    """What the network sees, among those that the domain offers. Default: the task's own choice."""
    action_noise: Annotated[
        Fraction | None,
        Ignored(lambda run: run.is_offline, "does nothing with demonstrations; set it in the task that you record"),
    ] = None
    """In training, the chance that an action is replaced by a random one. Kitchens: the task's own, or else 0.05."""
    seed: Natural = 0
    """Seeds the weights, the worlds and all sampling. Default: 0."""
    seeds: tuple[Natural, ...] = ()
    """Make one run for each of these, in OUT/seed0, OUT/seed1 and so on."""
    device: Device = "auto"
    """Where networks, buffers and updates live. Default: auto, a GPU if there is one."""
    preset_for: Literal["cpu", "cuda"] | None = None
    """Take the tuned settings for this kind of device; a GPU's have larger batches. Default: the one that trains."""
    out: Path | None = None
    """The run's folder. Default: checkpoints/TASK/TRAINER."""
    resume: bool = False
    """Continue the run in --out from its last checkpoint."""
    overwrite: bool = False
    """Replace the run in --out, or with --seeds the runs of those seeds. Any others stay."""
    config: Path | None = None
    """A params.json to take the settings from."""
    print_config: bool = False
    """Print each setting with its value and its source, and train nothing."""

    n_timesteps: Count = 1_000_000
    """Environment steps to train for, rounded up to whole iterations."""
    num_envs: Annotated[Count, Flag(aliases=("--n-envs",))] = 8
    """Worlds stepped together, over all processes."""
    horizon: Count = 256
    """Steps in each world per iteration."""
    batch_size: Annotated[
        Count,
        Ignored(
            lambda run: hasattr(run, "n_epochs") and run.batch_size > run.rollout_size,
            "is cut to the rollout's {run.rollout_size:,} samples; raise num_envs or horizon",
        ),
    ] = 256
    """Samples per gradient step, over all processes."""
    learning_rate: Positive = 3e-4
    """The optimiser's step size."""
    optimizer: Literal["adam", "muon"] = "adam"
    """With muon, the linear layers' weights take orthogonalised steps, and the rest still take Adam's."""
    anneal_learning_rate: bool = True
    """Lower the learning rate linearly to zero."""
    clip_grad_norm: NonNegative = 0.5
    """The largest gradient norm, for actor and critic each. 0 turns clipping off."""
    width: Annotated[Count, _OWN_NETWORK] = 64
    """Units in a hidden layer, at most 4,096."""
    depth: Annotated[Count, _OWN_NETWORK] = 2
    """Hidden layers, or rounds of message passing, at most 16."""
    memory: Natural = Field(default=0, le=4096)
    """Units in a recurrent core, a GRU, with which the network remembers its episode. 0 gives it none."""
    sequence_length: Annotated[
        Count,
        Ignored(lambda run: not run.memory, "does nothing without memory"),
        Ignored(lambda run: run.is_offline, "does nothing with demonstrations, which are replayed whole"),
        Ignored(
            lambda run: run.sequence_length > run.horizon, "is cut to the rollout's {run.horizon} steps; raise horizon"
        ),
    ] = 16
    """With memory: the consecutive steps that a gradient flows back through, at most the horizon."""
    orthogonal_init: Annotated[
        bool,
        _OWN_NETWORK,
        Ignored(
            lambda run: run.has_special_network,
            "does nothing with {run.features} features, whose network is not the plain MLP",
        ),
    ] = True
    """Start an MLP with orthogonal weights and a nearly uniform policy."""
    normalize_observations: bool = False
    """Standardise flat features by their running mean and variance."""
    log_std_gain: Annotated[
        Positive, Ignored(lambda run: not getattr(run.action_space, "box_columns", ()), "is for Box actions alone")
    ] = 1.0
    """How many times faster than the weights the noise on Box actions is learned. PPO raises it for a short run."""
    shield_horizon: Annotated[Natural, Ignored(lambda run: run.features != "fleet", "is for fleet features alone")] = (
        Field(default=0, le=1000)
    )
    """How many steps a fleet's shield plays ahead, to settle who gives way. With 0, the lower number goes first."""

    sample: bool | None = None
    """The policy plays by sampling its actions, in validation and wherever it is loaded. Default: it plays greedily,
    unless it is cloned from unsteady demonstrations or fine-tuned from a policy that samples, or its preset says so."""
    eval_every: Count = 100_000
    """Environment steps between evaluations, each followed by a checkpoint."""
    eval_episodes: Count = 16
    """Validation episodes, which choose the best checkpoint."""
    tensorboard: bool = False
    """Also log the metrics for TensorBoard, in the run's folder."""
    workers: Annotated[
        Natural,
        OFFLINE,
        Ignored(lambda run: run.traits.is_simulated, "does nothing on the simulator, which uses threads"),
        Ignored(
            lambda run: run.workers > run.num_envs, "is cut to {run.num_envs}, one for each environment; raise num_envs"
        ),
    ] = Field(default=0, le=256)
    """Processes that step external environments. 0 steps them in this one."""
    threads: Natural = Field(default=0, le=1024)
    """CPU threads. 0 leaves PyTorch's choice."""
    cuda_graphs: Annotated[
        bool,
        OFFLINE,
        Ignored(lambda run: run.is_on_cpu, "does nothing on a CPU"),
        Ignored(lambda run: run.has_partners, "does nothing with partners, who are dealt their worlds on the host"),
    ] = False
    """On a GPU, replay the rollout and the update as CUDA graphs."""
    compile: Annotated[bool, OFFLINE] = False
    """Run the networks through torch.compile."""

    @property
    def has_partners(self) -> bool:
        return False

    def given(self) -> dict[str, Any]:
        """The settings that were named, as against those left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def was_set(self, *settings: str) -> bool:
        """Whether any of `settings` was given."""
        return not self.model_fields_set.isdisjoint(settings)

    def changed(self, **values: Any) -> Self:
        return self.without(**values)

    def without(self, *settings: str, **instead: Any) -> Self:
        """As if `settings` had not been given, and the values in `instead` had."""
        kept = {name: value for name, value in self.given().items() if name not in settings}
        with validating():
            return type(self)(**kept | instead)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """`defaults` fill in the settings that were not given, or given as None."""
        given = {name: value for name, value in self.given().items() if value is not None}
        with validating():
            return type(self)(**{**defaults, **given})

    def params(self) -> dict[str, Any]:
        """The content of `params.json`. It names no task, backend or expert that the run does not use."""
        unused = {"task", "backend", "expert"} if self.env_id else {"expert"} & set(self.python_arguments)
        unused |= {name for name in ("task_definition_of", "python_arguments") if not getattr(self, name)}
        settings = self.model_dump(mode="json", exclude=self.NOT_STORED | unused)
        settings["task_definition"] = settings.pop("task_definition")  # last, since it is long
        return {"format_version": FORMAT_VERSION, "trainer": self.trainer, **settings}

    @classmethod
    def read_params(cls, path: Path) -> dict[str, Any]:
        """The settings in a `params.json`, which may name only some."""
        settings = read_params_file(path)
        with validating(path):
            settings.pop("format_version", None)
            if (trainer := settings.pop("trainer", cls.trainer)) != cls.trainer:
                raise InputError(f"its settings are for {trainer}, not {cls.trainer}")
            if misplaced := sorted(cls.NOT_STORED & settings.keys()):
                raise InputError(f"{misplaced[0]} does not belong in this file; give --{misplaced[0]} instead")
            return cls.model_validate(settings).given()


def read_params_file(path: Path) -> dict[str, Any]:
    """A `params.json` of any trainer, with its values unchecked."""
    try:
        settings = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is cut short or is not JSON: {error}") from None
    with validating(path):
        if not isinstance(settings, dict):
            raise InputError("should hold a JSON object of settings")
        check_format_version("the file", settings, FORMAT_VERSION)
    return upgrade_params(settings)
