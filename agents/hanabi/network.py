"""Scores each action from its own features and a summary of the game, with weights shared over slots and hints."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.plain import ActorAndCritic
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.hanabi.features import CARD_SIZE, TABLE_SIZE
from taxi_il.domains.hanabi.hint_features import HINT_SIZE


def actor_and_critic(architecture: Any, domain: Any, preprocess: Preprocessor) -> ActorAndCritic:
    game, sizes = domain.settings, (architecture.width, architecture.depth)
    inputs = TABLE_SIZE + game.players * game.hand_size * CARD_SIZE
    return Actor(inputs, game.hand_size, *sizes), Critic(
        inputs, domain.traits.state_size, game.colors * game.ranks, *sizes
    )


def _hidden_layers(inputs: int, width: int, depth: int) -> nn.Sequential:
    layers = (nn.Linear(width if index else inputs, width) for index in range(depth))
    return nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU(inplace=True))))


class _Scorer(nn.Module):
    """[samples, items, features] and a summary for each sample, to [samples, items, outputs]."""

    def __init__(self, features: int, summary: int, width: int, outputs: int) -> None:
        super().__init__()
        self.item, self.context = nn.Linear(features, width, bias=False), nn.Linear(summary, width)
        self.score = nn.Linear(width, outputs, bias=False)

    def forward(self, items: Tensor, summary: Tensor) -> Tensor:
        return self.score(self.item(items.contiguous()).add_(self.context(summary)[:, None]).relu_())


class Actor(nn.Module):
    def __init__(self, inputs: int, hand_size: int, width: int, depth: int) -> None:
        super().__init__()
        self._inputs, self._hand_size = inputs, hand_size
        self.summarise = _hidden_layers(inputs, width, depth)
        self.cards = _Scorer(CARD_SIZE, width, max(width // 4, 1), 2)
        self.hints = _Scorer(HINT_SIZE, width, max(width // 2, 1), 1)
        # Conventions go by a card's age, which weights shared over slots cannot see.
        self.slots = nn.Linear(width, 2 * hand_size)

    def forward(self, features: Tensor) -> Tensor:
        summary = self.summarise(features[:, : self._inputs])
        own = features[:, TABLE_SIZE : TABLE_SIZE + self._hand_size * CARD_SIZE].unflatten(1, (-1, CARD_SIZE))
        discards_and_plays = self.cards(own, summary).transpose(1, 2).flatten(1) + self.slots(summary)
        hints = self.hints(features[:, self._inputs :].unflatten(1, (-1, HINT_SIZE)), summary)
        return torch.cat([discards_and_plays, hints[..., 0]], 1)


class Critic(nn.Module):
    """It also sees the acting player's own cards."""

    def __init__(self, inputs: int, state_size: int, perfect_score: int, width: int, depth: int) -> None:
        super().__init__()
        self._inputs, self._scale = inputs, perfect_score / 5
        self.hidden, self.value = _hidden_layers(inputs + state_size, width, depth), nn.Linear(width, 1)

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        seen = torch.cat([features[..., : self._inputs], state], -1)
        return self._scale * self.value(self.hidden(seen.flatten(0, 1))).view(seen.shape[:2])
