"""A game's settings, and the deck that follows from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from taxi_il.domains.compiled import CompiledDomain
from taxi_il.utils.errors import InputError

MAX_PLAYERS, MAX_COLOURS, MAX_RANKS, MAX_HAND, MAX_DECK = 5, 5, 5, 8, 50
MAX_TOKENS = 100
"""With no more than these, every game ends well within the default step limit."""
COLOUR_LETTERS = "RYGWB"


class GameSettings(CompiledDomain.Settings):
    """Named as in OpenSpiel."""

    players: int = Field(2, ge=2, le=MAX_PLAYERS, strict=True)
    colors: int = Field(5, ge=1, le=MAX_COLOURS, strict=True)
    ranks: int = Field(5, ge=1, le=MAX_RANKS, strict=True)
    hand_size: int = Field(5, ge=1, le=MAX_HAND, strict=True)
    max_information_tokens: int = Field(8, ge=0, le=MAX_TOKENS, strict=True)
    max_life_tokens: int = Field(3, ge=1, le=MAX_TOKENS, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _usual_hand_size(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("hand_size") is not None:
            return given
        players = given.get("players")
        return {**given, "hand_size": 4 if isinstance(players, int | np.integer) and players >= 4 else 5}

    @model_validator(mode="after")
    def _deck_fills_the_hands(self) -> Self:
        if self.players * self.hand_size > len(self.deck):
            raise ValueError(
                f"hand_size: {self.players} players with {self.hand_size} cards each need more than the "
                f"{len(self.deck)} that a deck has with colors={self.colors} and ranks={self.ranks}"
            )
        return self

    @property
    def deck(self) -> list[int]:
        """Sorted. A card is `colour * ranks + rank`, and both count from 0."""
        copies = [3 if rank == 0 else 1 if rank == self.ranks - 1 else 2 for rank in range(self.ranks)]
        return [card for card in range(self.colors * self.ranks) for _ in range(copies[card % self.ranks])]

    def card_name(self, card: int) -> str:
        return f"{COLOUR_LETTERS[card // self.ranks]}{card % self.ranks + 1}"

    def checked_deck(self, given: Any) -> list[int]:
        cards, full = given.tolist() if isinstance(given, np.ndarray) else given, Counter(self.deck)
        if not isinstance(cards, Sequence) or isinstance(cards, str):
            raise InputError(f"deck: should be a list of {full.total()} cards, not {given!r:.60}")
        for card in cards:
            if isinstance(card, bool) or not isinstance(card, int | np.integer) or card not in full:
                raise InputError(f"deck: a card should be an integer from 0 to {max(full)}, not {card!r:.60}")
        if len(cards) != full.total():
            raise InputError(f"deck: should hold all {full.total()} cards, not {len(cards)}")
        for card, copies in sorted(Counter(map(int, cards)).items()):
            if copies > full[card]:
                name = self.card_name(card)
                raise InputError(f"deck: holds {copies} of card {card} ({name}), but the game has {full[card]}")
        return list(cards)
