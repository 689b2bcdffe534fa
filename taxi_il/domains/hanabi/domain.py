"""Hanabi as a domain."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from PIL import Image

from taxi_il.core.domain import Features, FeatureSet
from taxi_il.core.parts import Peer
from taxi_il.core.scoring import Scoring
from taxi_il.core.transfer import Transfer
from taxi_il.domains.compiled import CompiledDomain
from taxi_il.domains.hanabi import observation, rules
from taxi_il.domains.hanabi.drawing import LEGEND, action_names, game_picture, game_text
from taxi_il.domains.hanabi.features import NOTE, belief_features
from taxi_il.domains.hanabi.peer import open_spiel_play
from taxi_il.domains.hanabi.settings import GameSettings
from taxi_il.domains.hanabi.tables import count_actions, sections, tables
from taxi_il.sim.records import Record

_SMALL = {"colors": 2, "hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1}


class Hanabi(CompiledDomain):
    class Settings(GameSettings):
        pass

    kind = "hanabi"
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = {"hanabi": {}, "hanabi_small": _SMALL}
    features = FeatureSet(beliefs=Features(belief_features, NOTE), **CompiledDomain.features)
    world, start, advance = rules.WORLD, rules.start, rules.advance
    observe, reveal = observation.observe, observation.reveal
    takes_turns = masks_actions = shares_reward = has_chance = True
    scoring = Scoring(("finished", "out_of_lives"))
    steps_per_second, legend = 1, LEGEND

    def setup(self) -> None:
        game = self.settings
        self.observation_space = spaces.Box(0, 1, (sum(sections(game).values()),), np.int8)
        self.num_players, self.num_actions = game.players, count_actions(game)
        self.action_names = action_names(game)
        self.state_size = observation.STATE_PER_CARD * game.hand_size

    def tables(self) -> Mapping[str, Any]:
        return tables(self.settings)

    def arrange(self, world: Record, options: Mapping[str, Any]) -> None:
        deck = [] if options.get("deck") is None else self.settings.checked_deck(options["deck"])
        world.has_chosen_deck, world.chosen_deck[: len(deck)] = bool(deck), deck

    def draw_text(self, world: Record) -> str:
        return game_text(self.settings, world)

    def draw_picture(self, world: Record) -> Image.Image:
        return game_picture(self.settings, world)

    def draw_for_player(self, world: Record, player: int) -> Image.Image:
        return game_picture(self.settings, world, face_down=player)

    @property
    def transfer(self) -> Transfer:
        return _GameTransfer(self)

    def peer(self) -> Peer:
        return Peer("OpenSpiel", lambda num_envs: open_spiel_play(self.settings))


class _GameTransfer(Transfer):
    def layout(self, features: str) -> Mapping[str, Any]:
        """Two different games can have rows of one length."""
        return {"kind of environment": self.domain.kind, **self.domain.settings.model_dump(exclude={"step_limit"})}
