"""A person in one seat of a task, episode after episode."""

import math
from contextlib import closing
from typing import Any

import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.policy import Policy, RandomPolicy
from taxi_il.datasets.played import Recorder
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.evaluation.episodes import Episodes, play, play_and_judge
from taxi_il.evaluation.partners import Pool, seated
from taxi_il.evaluation.wording import counted
from taxi_il.play.keyboard import Keyboard
from taxi_il.play.keys import NEXT_EPISODE, WAIT, keys_for
from taxi_il.play.screen import Screen
from taxi_il.play.window import Window
from taxi_il.utils.hardware import CPU

_LAST_LOOK_SECONDS = 2.0


class Game(Policy):
    """A policy whose actions come from the keyboard. With a `pool`, it plays the one seat that this leaves free."""

    def __init__(
        self,
        window: Window,
        domain: SimulatedDomain,
        pool: Pool | None,
        recorder: Recorder | None,
        real_time: bool | None,
        steps_per_second: float | None,
    ) -> None:
        self.codec, self._names = domain.codec, domain.action_names
        self._window, self._domain, self._recorder = window, domain, recorder
        self._seat, self._team = pool.seats[0] if pool else 0, seated(self, pool)
        partners = " or ".join(partner.name for partner in pool.partners) if pool else ""
        self._who = partners and f", you are {self.codec.agents[self._seat]}, with {partners}"
        if real_time is None:
            is_unhurried = domain.traits.takes_turns or domain.scoring.minimizes_steps
            real_time = WAIT in keys_for(self._names) and not is_unhurried
        pace = steps_per_second or domain.recording("rgb_array").steps_per_second
        self._keyboard = Keyboard(window, self._names, real_time, pace, self._tick)
        self._shown: Screen | None = None
        # Kernels compile at their first call, which should not freeze the window.
        with closing(domain.evaluation_batch(range(1), CPU, 0)) as batch:
            play(seated(RandomPolicy(self.codec), pool), batch, step_limit=1)

    def play_episode(self, number: int, seed: int) -> str:
        """Returns how it went, in words."""
        self._title, self._ending = f"{self._domain.name}, episode {number + 1}{self._who}", ""
        self._steps, self._return = -1, 0.0
        self._team.reseed(seed, number)
        self._keyboard.begin()
        if self._recorder:
            self._recorder.begin()
        with closing(self._domain.evaluation_batch(range(number, number + 1), CPU, seed)) as batch:
            self._batch: Any = batch
            try:
                self._ending = self._verdict(play_and_judge(self._team, batch, self._domain, self._note))
            finally:
                if self._recorder:
                    self._recorder.save()
        return f"Episode {number + 1}: {self._ending}, score {round(self._return, 2):g}."

    def show_ending(self, is_last: bool) -> None:
        self._ending = (
            f"{self._ending[0].upper()}{self._ending[1:]}.{'' if is_last else ' Enter starts the next episode.'}"
        )
        self._keyboard.pause(_LAST_LOOK_SECONDS if is_last else math.inf, NEXT_EPISODE)

    def act(self, obs: Tensor) -> Tensor:
        actions = torch.zeros(obs.shape[:2], dtype=torch.int64)
        if any(self._legal):
            actions[0, self._seat] = self._keyboard.action(self._legal)
        else:
            self._keyboard.pause(1 / self._keyboard.steps_per_second)
        return actions

    def _note(self, step: Step) -> None:
        self._steps += 1
        self._return += float(self._team.earned(step.reward)) if self._steps else 0
        masks, acts = step.action_mask, step.alive[0, self._seat] & ~step.ended[0]
        allowed = torch.ones(len(self._names), dtype=torch.bool) if masks is None else masks[0, self._seat]
        self._legal: list[bool] = (allowed & acts).tolist()
        self._world = self._domain.picture_for(self._seat, self._batch)
        if self._recorder:
            self._recorder.keep(step, self._batch.actions)
        self._tick()

    def _tick(self) -> None:
        keyboard, limit = self._keyboard, self._domain.traits.step_limit
        pace = f"Real time, {keyboard.steps_per_second:g} steps a second" if keyboard.real_time else "Step by step"
        screen = Screen(
            self._title,
            f"score {round(self._return, 2):g}     step {self._steps}{f' of {limit}' if limit else ''}",
            self._world,
            {key: self._names[action] for key, action in keyboard.keys.items()},
            self._legal,
            self._notice(),
            f"{pace} (Tab switches).   Esc quits.{'   Recording.' if self._recorder else ''}",
        )
        if screen != self._shown:
            self._shown = screen
            self._window.show(screen.picture())
        if self._recorder:
            self._recorder.save_if_due()

    def _notice(self) -> str:
        keyboard = self._keyboard
        if self._ending:
            return self._ending
        if not any(self._legal):
            return "The others are playing."
        if keyboard.refused is not None:
            return f'"{self._names[keyboard.refused]}" is not allowed now.'
        if keyboard.real_time and keyboard.last_action is None:
            return "Your first key starts the clock."
        return "" if keyboard.real_time else "Your move."

    def _verdict(self, played: Episodes) -> str:
        scoring = self._domain.scoring
        ending = "cut short" if played.cut_report() else scoring.name_of(int(played.outcomes[0]))
        text = f"{ending} after {counted(self._steps, 'step')}"
        has_own_score = scoring.score in scoring.metrics
        return f"{text}, {scoring.score} {played.scores(self._domain)[0]:.4g}" if has_own_score else text
