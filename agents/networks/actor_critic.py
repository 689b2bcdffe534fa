"""The model that every learner trains, and the blueprint from which a checkpoint rebuilds it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.action_head import VectorActionHead
from agents.networks.distributions import Categorical, Distribution
from agents.networks.moments import RunningMoments
from agents.networks.plain import ActorAndCritic, EachAgent, team_mean
from agents.networks.recurrent import RecurrentCore
from buffers.memories import History
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import PassThrough, Preprocessor
from taxi_il.envs.external.actions import VectorActionSpace
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import Count, Natural, Positive
from taxi_il.utils.errors import InputError
from taxi_il.utils.validation import Checked

_ILLEGAL = -1e9
_MAX_DEVIATIONS = 10.0


class Architecture(Checked):
    features: str
    width: Count = 64
    depth: Count = 2
    memory: Natural = 0
    orthogonal_init: bool = True
    normalize_observations: bool = False
    log_std_gain: Positive = 1.0
    shield_horizon: Natural = 0
    is_custom: bool = False
    """Whether the user supplied the network."""


class ActorCritic(nn.Module):
    """Adds to a network what all share: observation statistics, memory, action masks and the action distribution.

    A user's `network` has two submodules, which both take features [samples, ...]: `actor` returns logits, or means
    in the environment's own units for a `Box`, and `critic` one value a sample. They may share layers.
    """

    actor: nn.Module
    critic: nn.Module
    temperature: Tensor

    def __init__(
        self,
        architecture: Architecture,
        domain: Domain,
        preprocess: Preprocessor,
        build: Callable[..., ActorAndCritic],
        network: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.blueprint: dict[str, Any] = {
            "architecture": architecture.model_dump(),
            "domain": domain.description(),
            "sample": False,
        }
        offer = domain.features[architecture.features]
        if offer.are_joint and network is not None:
            raise InputError(
                f"{architecture.features} features need their own network; give yours {offer.instead_for_own_network}"
            )
        self.actor, self.critic = (
            build(architecture, domain, preprocess) if network is None else _adopt(network, domain)
        )
        self._critic_sees_state = network is None and domain.traits.state_size > 0
        if architecture.normalize_observations and architecture.features != "flat":
            raise InputError(
                f"normalize_observations is for flat features; {architecture.features} come already scaled"
            )
        self.moments = RunningMoments(*preprocess.shape) if architecture.normalize_observations else None
        space = domain.codec.action_space
        self.head: VectorActionHead | None = None
        self.log_std: nn.Parameter | None = None
        if isinstance(space, VectorActionSpace):
            self.head = VectorActionHead(space, architecture.log_std_gain, rescales=network is None)
            self.log_std = nn.Parameter(torch.zeros(len(space.box_columns))) if space.box_columns else None
        self.register_buffer("temperature", torch.ones(()))
        # A network that chooses for all agents jointly keeps their axis.
        self._feature_axes, self._is_joint = len(preprocess.shape), offer.are_joint
        self._masks_in_features = domain.codec.action_masks if isinstance(preprocess, PassThrough) else None
        self._is_team = domain.traits.shares_reward
        self.actor_core: RecurrentCore | None = None
        self.critic_core: RecurrentCore | None = None
        if architecture.memory:
            outputs = _num_choices(self.actor, preprocess) if self._is_joint else space.size
            self.actor_core = RecurrentCore(self.actor, preprocess.shape, outputs, architecture.memory)
            self.critic_core = RecurrentCore(self.critic, preprocess.shape, 1, architecture.memory)

    def distribution(
        self, features: Tensor, masks: Tensor | None = None, history: History | None = None
    ) -> Distribution:
        return self.distribution_and_memory(features, masks, history)[0]

    def distribution_and_memory(
        self, features: Tensor, masks: Tensor | None, history: History | None
    ) -> tuple[Distribution, Tensor | None]:
        """Training and every kind of play come through here. `masks` flags the legal actions.

        A network with memory takes the `history` of the samples, and also returns its memory after each step.
        """
        samples = features.shape[: -self._feature_axes]
        rows = self._normalized(features).flatten(0, len(samples) - 1 - self._is_joint)
        output, memory = self.actor_core(self.actor, [rows], history) if self.actor_core else (self.actor(rows), None)
        output = output.view(*samples, -1)
        logits = output / self.temperature
        legal = self.masks_in(features) if masks is None else masks
        logits = logits if legal is None else logits.masked_fill(~legal, _ILLEGAL)
        if self.head is None:
            return Categorical(logits), memory
        return self.head(output, self.log_std, self.temperature, logits), memory

    def masks_in(self, features: Tensor) -> Tensor | None:
        """Features that are the rows themselves still end with their masks."""
        return self._masks_in_features(features) if self._masks_in_features else None

    def value(self, features: Tensor, state: Tensor | None = None, history: History | None = None) -> Tensor:
        return self.value_and_memory(features, state, history)[0]

    def value_and_memory(
        self, features: Tensor, state: Tensor | None, history: History | None
    ) -> tuple[Tensor, Tensor | None]:
        """[samples, agents, ...] to [samples, agents]. Only the critic is ever handed the hidden `state`."""
        inputs = [self._normalized(features), *([state] if self._critic_sees_state else [])]
        if not self.critic_core:
            return self.critic(*inputs), None
        values, memory = self.critic_core(self.critic, inputs, history)
        values = values.view(features.shape[:2])
        return team_mean(values) if self._is_team else values, memory

    def policy_parameters(self) -> list[nn.Parameter]:
        core = self.actor_core.parameters() if self.actor_core else []
        return [*self.actor.parameters(), *core, *([] if self.log_std is None else [self.log_std])]

    def critic_parameters(self) -> list[nn.Parameter]:
        """Layers that both share count as the policy's, so that a critic warm-up leaves the policy as it is."""
        shared = set(self.actor.parameters())
        core = self.critic_core.parameters() if self.critic_core else []
        return [parameter for parameter in (*self.critic.parameters(), *core) if parameter not in shared]

    def observe(self, features: Tensor, alive: Tensor, cluster: Cluster) -> None:
        """Update the observation statistics. Nothing else does, so they are frozen in evaluation."""
        if self.moments:
            self.moments.update(features[alive], cluster)

    def start_critic_from_actor(self) -> None:
        """A clone's critic is untrained, but some can take over what its actor has learned."""
        if start_from := getattr(self.critic, "start_from", None):
            start_from(self.actor)

    def _normalized(self, features: Tensor) -> Tensor:
        if not self.moments:
            return features
        return ((features - self.moments.mean) / self.moments.std()).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


@torch.no_grad()
def _num_choices(joint_actor: nn.Module, preprocess: Preprocessor) -> int:
    return joint_actor(torch.zeros(1, 1, *preprocess.shape, dtype=preprocess.dtype)).shape[-1]


def _adopt(network: nn.Module, domain: Domain) -> tuple[nn.Module, nn.Module]:
    actor, critic = getattr(network, "actor", None), getattr(network, "critic", None)
    if not (isinstance(actor, nn.Module) and isinstance(critic, nn.Module)):
        raise InputError(f"{type(network).__name__} needs the submodules `actor` and `critic`")
    return actor, EachAgent(critic, domain.traits.shares_reward)
