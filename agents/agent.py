"""A network as a policy."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import ActorCritic, Architecture
from agents.networks.shield import Shield
from agents.registry import network_for
from buffers.memories import History
from taxi_il.core.domain import ENV_TASK_NAME, Domain
from taxi_il.core.policy import PlayState, Policy, current_state
from taxi_il.core.preprocessors import worlds_at_once
from taxi_il.core.sampling import EpisodeStreams
from taxi_il.core.transfer import changed_keys
from taxi_il.utils.errors import InputError


class Agent(Policy):
    """Plays with the network alone, and its features' shield if they have one: greedily, unless `sample` is set.

    With memory, each call is the next step of the same episodes, until `reset`.
    """

    plays_ended_worlds = True

    def __init__(
        self, domain: Domain, architecture: Architecture, device: torch.device, network: nn.Module | None = None
    ) -> None:
        self.domain, self.codec, self.architecture, self.device = domain, domain.codec, architecture, device
        self.trained_on, self.has_memory = domain, architecture.memory > 0
        self.preprocess = domain.features[architecture.features].preprocessor(domain, device)
        build, make_shield = network_for(domain, architecture.features)
        # Never in training mode: dropout or batch statistics would part PPO's stored log-probabilities from new ones.
        self.model = ActorCritic(architecture, domain, self.preprocess, build, network).to(device).eval()
        for module in self.model.modules():
            if isinstance(module, nn.RNNBase):  # except these, since cuDNN has no gradient for them otherwise
                module.train().dropout = 0.0
        self.shield: Shield | None = make_shield(architecture, domain, self.preprocess, device) if make_shield else None
        self.has_shield = self.shield is not None
        self.is_joint = domain.features[architecture.features].are_joint
        self.labels_in_a_step = 1 if self.is_joint or domain.traits.takes_turns else len(domain.codec.agents)
        """Of one world, as `batch_size` and `buffer_capacity` count them."""
        self._state = PlayState(False, EpisodeStreams(0))
        if network is not None:
            self._check_outputs()

    @property
    def sample(self) -> bool:
        return self._state.sample

    @sample.setter
    def sample(self, sample: bool | None) -> None:
        """A checkpoint of the model records it."""
        self._state.sample = self.model.blueprint["sample"] = bool(sample)

    @torch.no_grad()
    def act(self, obs: Tensor) -> Tensor:
        rows, state = obs.to(self.device), current_state(self, self._state)
        history, at_once = self._history(rows, state), worlds_at_once(self.preprocess, rows)
        streams = state.streams.for_batch(len(rows)) if state.sample else None
        if len(rows) <= at_once:
            actions, state.memory = self._actions_and_memory(rows, history, streams)
        else:
            parts = [
                self._actions_and_memory(
                    rows[some], history.of_worlds(some) if history else None, streams[some] if streams else None
                )
                for some in (slice(first, first + at_once) for first in range(0, len(rows), at_once))
            ]
            state.memory = torch.cat([memory for _, memory in parts if memory is not None]) if history else None
            actions = torch.cat([actions for actions, _ in parts])
        state.shielded_actions = actions if self.shield else None
        return actions.to(obs.device)

    def act_from(self, memory: Tensor, obs: Tensor) -> tuple[Tensor, Tensor]:
        """For a caller that keeps each world's memory: the actions, and the memory after them."""
        self._state.memory = memory
        return self.act(obs), self._state.memory

    def reset(self, ended: Tensor | None = None) -> None:
        """Forget the last episode; in a batch, `ended` flags the worlds to forget."""
        state = current_state(self, self._state)
        if ended is None or state.memory is None:
            state.memory = None
            state.streams.reset()
        elif ended.shape != (len(state.memory),) or ended.dtype != torch.bool:
            raise InputError(f"ended should hold a flag for each of {len(state.memory)} worlds, not {ended!r:.60}")
        else:
            state.memory = state.memory.masked_fill(ended.to(self.device)[:, None, None], 0)

    def keep(self, worlds: Tensor) -> None:
        state = self._state
        state.streams.keep(worlds)
        if state.memory is not None:
            state.memory = state.memory[worlds.to(self.device)] if worlds.any() else None

    def reseed(self, seed: int, first_episode: int = 0) -> None:
        self._state.streams = EpisodeStreams(seed, first_episode)

    def with_sampling(self, sample: bool | None) -> Self:
        if sample is None:
            return self
        twin = copy.copy(self)
        twin._state = PlayState(sample, self._state.streams[:0])
        return twin

    def with_weights(self, weights: Mapping[str, Tensor]) -> Self:
        """A copy that plays with other weights."""
        twin = self.with_sampling(self.sample)
        twin.model = copy.deepcopy(self.model)
        twin.model.load_state_dict(weights)
        return twin

    def mirror(self) -> Self:
        """A copy whose weights follow these as they are trained. Its modules, which may cache, are its own."""
        twin, tensors = self.twin(), (*self.model.parameters(), *self.model.buffers())
        twin.model = copy.deepcopy(self.model, {id(tensor): tensor for tensor in tensors})
        return twin

    def caveats(self, played_on: Domain) -> list[str]:
        if new_rules := self.trained_on.transfer.unfamiliar_rules(played_on):
            return [f"was trained without {' or '.join(new_rules)}, so it may fail on {played_on.name}"]
        is_same_file = self.trained_on.name == played_on.name != ENV_TASK_NAME and played_on.traits.is_simulated
        edits = (
            [key for key in changed_keys(self.trained_on, played_on) if key != "action_noise"] if is_same_file else []
        )
        return [f"was trained on a {played_on.name} that differs in {', '.join(edits)}"] if edits else []

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        names = self.codec.agents
        if not self.has_memory or len(names) == 1:
            return super().__call__(obs, info)
        if not self.codec.uses_dicts(obs):
            raise InputError(f"each player has its own memory, so say whose turn it is: agent({{{names[0]!r}: obs}})")
        state = current_state(self, self._state)
        before, actions = state.memory, super().__call__(obs, info)
        assert state.memory is not None
        others = [index for index, name in enumerate(names) if name not in obs]
        state.memory[:, others] = 0 if before is None else before[:, others]
        return actions

    def masks(self, obs: Tensor) -> Tensor | None:
        """For the network's outputs. A shield keeps to the legal actions by itself."""
        return None if self.shield else self.codec.action_masks(obs)

    def actions_for(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        return self.shield.actions(obs, features, choices) if self.shield else choices

    def _actions_and_memory(
        self, obs: Tensor, history: History | None, streams: EpisodeStreams | None
    ) -> tuple[Tensor, Tensor | None]:
        features = self.preprocess(obs)
        distribution, memory = self.model.distribution_and_memory(features, self.masks(obs), history)
        choices = distribution.sample(streams) if streams else distribution.mode()
        return self.actions_for(obs, features, choices), None if memory is None else memory[0]

    def _history(self, obs: Tensor, state: PlayState) -> History | None:
        if not self.has_memory:
            return None
        if state.memory is None:
            state.memory = torch.zeros(*obs.shape[:2], self.architecture.memory, device=self.device)
        if len(state.memory) != len(obs):
            raise InputError(
                f"the agent remembers {len(state.memory):,} worlds, not {len(obs):,}; call agent.reset() first"
            )
        return History.one_step(state.memory, self._acting(obs))

    def _acting(self, obs: Tensor) -> Tensor:
        """[envs, agents]: who is in the episode and has a legal action. Only they add a step to their memory."""
        codec, masks = self.codec, self.codec.action_masks(obs)
        acts = obs.new_ones(obs.shape[:2], dtype=torch.bool) if masks is None else masks.any(-1)
        filler = torch.full((codec.observation_size,), codec.absent, dtype=codec.dtype, device="cpu")
        if len(codec.agents) > 1 and obs.dtype == codec.dtype and codec.is_absent(filler.numpy()):
            acts = acts & ~((obs == codec.absent) | obs.isnan()).all(-1)
        return acts

    @torch.no_grad()
    def _check_outputs(self) -> None:
        """A user's actor with too few outputs would train without complaint, and never take the last actions."""
        features = torch.zeros(2, *self.preprocess.shape, dtype=self.preprocess.dtype, device=self.device)
        size = self.codec.action_space.size
        try:
            outputs = self.model.actor(features)
            self.model.value(features[None])
        except RuntimeError as error:
            raise InputError(
                f"the network must map {features.dtype} features shaped [samples, "
                f"{', '.join(map(str, self.preprocess.shape))}] to {size} outputs and one value a sample: {error}"
            ) from None
        if outputs.shape != (2, size):
            raise InputError(f"the network's actor gives {list(outputs.shape[1:])} outputs a sample, not [{size}]")
