"""Each trainer's settings."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from taxi_il.training.config import OFFLINE, Count, Fraction, Ignored, Natural, NonNegative, Positive, TrainingConfig
from taxi_il.utils.errors import not_among

_ONE_STEP = Ignored(
    lambda run: run.n_epochs == 1 and run.batch_size >= run.rollout_size,
    "does nothing with one gradient step for each rollout",
)


class _TrainerConfig(TrainingConfig):
    @model_validator(mode="after")
    def _some_domain_offers_the_names(self) -> Self:
        """A slip of the pen fails at once. Whether the task's own domain offers them is known only later."""
        names = {
            name: value for name, value in self.given().items() if name in ("features", "expert", "backend") and value
        }
        if names and not (self.task_definition or ".py" in self.task):  # those may be of a domain not yet loaded
            # Only now, so that --help does not wait for torch.
            from experts.registry import experts_of
            from taxi_il.domains.registry import DOMAINS

            offers: list[dict[str, Any]] = [
                {"features": own.features, "expert": experts_of(own), "backend": own.backends}
                for own in DOMAINS.values()
            ]
            for setting, value in names.items():
                if value not in (known := dict.fromkeys(name for offer in offers for name in offer[setting])):
                    raise not_among(setting, value, known)
        return self


class ImitationConfig(_TrainerConfig):
    """Teach a network to imitate an expert, by behaviour cloning or DAgger.

    A setting that you do not give comes from --config, and else from the task's preset. --print-config shows them
    all, and the run's params.json records what was used.
    """

    trainer: ClassVar[str] = "bc"

    dagger: bool = False
    """Let the learner drive and the expert label. Without it, the expert drives."""
    expert: Annotated[
        str, Ignored(lambda run: "expert" in run.python_arguments, "does nothing, since train was handed an expert")
    ] = "bfs"
    """The teacher, one of the domain's. Default: bfs for one taxi, planner for a fleet, else its first."""
    demonstrations: Path | None = None
    """Clone this Minari dataset (a folder or a local id) or .npz file, or with --dagger start from it."""
    holdout: Annotated[
        float | None,
        Field(ge=0, lt=1),
        Ignored(lambda run: not run.is_offline, "does nothing unless demonstrations are cloned without dagger"),
    ] = None
    """Without --dagger, the share of the demonstrations' episodes that choose the best checkpoint, by their loss,
    instead of being trained on. With 0, validation episodes choose it. Default: 0.1."""
    beta_decay: Annotated[Fraction, Ignored(lambda run: not run.dagger, "does nothing without dagger")] = 0.2
    """The share of a DAgger run over which beta, the chance that the expert takes a step, falls from 1 to 0."""
    buffer_capacity: Annotated[Count, OFFLINE] = 100_000
    """Labels that the replay buffer keeps, over all processes."""
    updates_per_iteration: Count = 32
    """Gradient steps after each iteration's labels are stored."""
    regret_coef: NonNegative = 0.0
    """The weight of a loss that teaches how much worse each action is, if the expert can tell. 0 turns it off."""
    frozen: tuple[str, ...] = ()
    """Parts of the actor, by their names in it, that cloning leaves as they are for PPO to train, or none."""

    @property
    def is_offline(self) -> bool:
        """Whether it learns from demonstrations alone, and so steps no world but to evaluate."""
        return self.demonstrations is not None and not self.dagger

    @model_validator(mode="after")
    def _regrets_can_be_learned(self) -> Self:
        if self.regret_coef and self.is_offline:
            raise ValueError("demonstrations hold no regrets; set regret_coef to 0, or add --dagger for a live expert")
        if self.regret_coef and self.memory:
            raise ValueError("regret_coef is for a network without memory; set one of the two to 0")
        return self


class PpoConfig(_TrainerConfig):
    """Train with PPO from scratch, on a task or on any Gymnasium or PettingZoo environment.

    A setting that you do not give comes from --config, and else from the task's preset. --print-config shows them
    all, and the run's params.json records what was used. docs/ppo.md explains each one.
    """

    trainer: ClassVar[str] = "ppo"

    n_epochs: Count = 10
    """Passes over each rollout."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Annotated[
        Fraction,
        Ignored(lambda run: not run.gamma or run.horizon == 1, "does nothing while gamma is 0 or horizon is 1"),
    ] = 0.95
    """How far advantages look ahead before they trust the critic."""
    clip_range: Annotated[Positive, _ONE_STEP] = 0.2
    """How far a probability ratio may move from 1 before its gradient is cut."""
    entropy_coef: NonNegative = 0.0
    """The weight of the entropy bonus."""
    vf_coef: NonNegative = 0.5
    """The weight of the value loss."""
    clip_value: Annotated[
        NonNegative, _ONE_STEP, Ignored(lambda run: not run.vf_coef, "does nothing while vf_coef is 0")
    ] = 0.0
    """Clip a value's change per iteration to this. 0 turns it off."""
    normalize_advantages: bool = True
    """Standardise advantages over each rollout."""
    scale_rewards: bool = False
    """Divide rewards by the running deviation of the discounted return."""
    clip_reward: NonNegative = 0.0
    """Clip rewards to plus or minus this, after shaping and before scaling. 0 turns it off."""
    shape_rewards: bool = False
    """Learn from the domain's shaped reward too. Scores never count it."""
    target_kl: Annotated[
        NonNegative, Ignored(lambda run: run.n_epochs == 1, "does nothing with one epoch; raise n_epochs")
    ] = 0.0
    """End an iteration's epochs once the approximate KL passes this. 0 turns it off."""
    critic_warmup: Annotated[
        Natural,
        Ignored(
            lambda run: run.critic_warmup > -(-run.n_timesteps // run.rollout_steps) // 2,
            "is cut to half of the run's iterations; raise n_timesteps",
        ),
    ] = 0
    """First iterations in which only the critic learns."""
    logit_temperature: Positive = 1.0
    """Divide the starting policy's logits by this, or multiply its standard deviation. Greedy play is unchanged."""
    shuffle_run_length: Annotated[
        Count, Ignored(lambda run: run.memory, "does nothing with memory; see sequence_length")
    ] = 1
    """Shuffle a rollout in runs of this many consecutive steps, for a network that does their shared work once."""
    agent_samples: bool | None = None
    """A sample is one agent's step, and not a whole world's, so that a large world can be cut into minibatches.
    Default: off, unless the domain prefers it and the network can take it."""
    choice_threshold: Annotated[
        Fraction,
        Ignored(lambda run: run.memory, "does nothing with memory, which needs every step"),
        Ignored(lambda run: run.action_space.continuous, "is for Discrete actions alone"),
    ] = 0.0
    """Learn only from steps at which the policy strays from its best actions with at least this chance. 0: from all."""
    partners: tuple[str, ...] = ()
    """Train one seat, while frozen policies play the others: runs, pretrained names, experts, random, or varied for
    our own pool. Each episode draws one of them, and a seat."""
    seat: str | Natural | None = None
    """With --partners, train this seat alone: an agent's name, or its number from 0."""

    @property
    def has_partners(self) -> bool:
        return bool(self.partners) or "partners" in self.python_arguments

    @field_validator("partners", mode="before")
    @classmethod
    def _are_names(cls, partners: Any) -> Any:
        names = partners if isinstance(partners, list) else [partners]
        if any(map(callable, names)):
            raise ValueError("takes names; pass a function or an agent as train(config, partners=[...])")
        return names


class FinetuneConfig(PpoConfig):
    """Fine-tune a cloned policy with PPO. The task, the features and the network come from the run in --init.

    A setting that you do not give comes from --config, and else from the task's preset. --print-config shows them
    all, and the run's params.json records what was used. docs/ppo.md explains each one.
    """

    trainer: ClassVar[str] = "ppo_finetune"

    init: Path | None = None
    """The run to start from. Default: the task's DAgger run."""
    kl_anchor: NonNegative = 0.0
    """The weight of a penalty on the KL divergence from the starting policy. 0 turns it off."""
