"""A short trial of a user's domain in plain Python, since compiled code checks nothing and blames no line."""

import random
import traceback
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from typing import Any

import numba
import numpy as np

from taxi_il.domains.compiled import CompiledDomain
from taxi_il.sim.blame import functions_reached, is_ours, values_used
from taxi_il.sim.checked_values import Allowance, TooLong, checked
from taxi_il.sim.fingerprint import mentions
from taxi_il.sim.interpreted import interpreted
from taxi_il.sim.records import world_record
from taxi_il.sim.simulator import BatchSimulator
from taxi_il.sim.stepping import Result
from taxi_il.sim.streams import seed_streams
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

_STEPS = 200
_PLAYER_STEPS = 3200
"""A world with many players gets fewer steps."""
_SAMPLED_PLAYERS = 32
"""Of a larger world, those for whom a function of one player is tried. They include the first and the last."""
_ACCESSES_IN_A_CALL = 200_000
"""About a second of plain Python. A longer call is checked only so far."""
_GENERATORS = np.random.RandomState, np.random.Generator, random.Random


def try_out(domain: CompiledDomain) -> None:
    """Play at random, then compile, and raise `InputError` at the first mistake."""
    try:
        _check_spelling(type(domain))
        with np.errstate(all="ignore"), suppress(TooLong):
            _Trial(domain).play()
        domain.simulator(1, CPU).reset()
    except InputError as error:
        raise InputError(f"{domain.name}: {error}") from None


def _check_spelling(kind: type[CompiledDomain]) -> None:
    known = {name for base in CompiledDomain.__mro__ for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    for name in vars(kind).keys() - known:
        if not name.startswith("_") and (meant := get_close_matches(name, known - vars(kind).keys(), 1, 0.93)):
            raise InputError(f"it sets `{name}`; did you mean `{meant[0]}`?")


def _plain(function: Callable[..., Any], role: str, parameters: str) -> Callable[..., Any]:
    """The function in plain Python, on checked values. Whatever it raises becomes one line that says where."""
    if not (hasattr(function, "py_func") or numba.config.DISABLE_JIT):
        raise InputError(f"{function.__name__} needs the @compiled decorator")
    _check_draws(function)
    copy, code = interpreted(function, checked), functions_reached(function)[0].__code__
    files = {own.__code__.co_filename for own in functions_reached(function)}
    files = {file for file in files if not is_ours(file)} or files

    def call(*arguments: Any) -> Any:
        Allowance.left = _ACCESSES_IN_A_CALL
        try:
            return copy(*map(checked, arguments))
        except Exception as error:
            frames = [own for own in traceback.extract_tb(error.__traceback__) if own.filename in files]
            if not frames:
                where = f"{code.co_filename}, line {code.co_firstlineno}"
                raise InputError(f"{where}: {role} should take ({parameters})") from None
            raise InputError(
                f"{frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name}: {error}"
            ) from None

    return call


def _check_draws(function: Callable[..., Any]) -> None:
    """By reading the code, since a short trial would miss a draw in a rare branch."""
    for own in functions_reached(function):
        for line, value in values_used(own):
            if value is np.random or value is random or isinstance(getattr(value, "__self__", value), _GENERATORS):
                raise InputError(
                    f"{own.__code__.co_filename}, line {line}, in {own.__name__}: np.random and random ignore the "
                    "seed; use draw_below(world, n) or draw_fraction(world)"
                )


class _Trial:
    """Plays each episode in two worlds: a new one, and one that holds leftovers, as a world does after an episode."""

    def __init__(self, domain: CompiledDomain) -> None:
        own, self.domain, self.codec = type(domain), domain, domain.codec
        self.start = _plain(own.start, "start", "rules, world")
        self.advance = _plain(own.advance, "advance", "rules, world, actions, out")
        writes = "rules, world, player, row" if domain.observes_per_player else "rules, world, rows"
        self.observe = _plain(own.observe, "observe", writes)
        self.reveal = own.reveal and _plain(own.reveal, "reveal", writes)
        if unwrapped := [name for name, expert in domain.experts.items() if hasattr(expert, "py_func")]:
            raise InputError(f"the expert {unwrapped[0]} should be wrapped in experts.compiled_expert")
        self.experts: dict[str, Any] = {name: own for name, own in domain.experts.items() if hasattr(own, "choose")}
        self.choose = {
            name: _plain(own.choose, name, "rules, row, best" + ", scratch" * (own.scratch is not None))
            for name, own in self.experts.items()
        }
        self.sampled = np.linspace(0, domain.num_players - 1, min(domain.num_players, _SAMPLED_PLAYERS)).astype(int)
        self.rules, self.worlds = domain.rules(CPU).numpy()[0], np.zeros(2, world_record(domain.world))
        self.fields = domain.world.names or ()
        # What `arrange` writes is meant to outlast `start`.
        self.reset_fields = [name for name in self.fields if not mentions(own.arrange, name)]
        self.never_set = set(self.reset_fields)

    def play(self) -> None:
        rng, ended = np.random.default_rng(0), True
        steps = min(_STEPS, -(-_PLAYER_STEPS // self.domain.num_players))
        for step in range(steps):
            if ended:
                self._begin(seed=step)
            rows, state = self._in_both(self._observed)
            legal = self._legal(rows)
            for name, expert in list(self.experts.items()):
                try:
                    self._check_expert(name, state if expert.sees_state else rows, legal)
                except TooLong:
                    del self.experts[name]
            ended, _ = self._in_both(self._step, (legal * (1 + rng.random(legal.shape))).argmax(-1))
            self.never_set = {name for name in self.never_set if self._differences(name).all()}
            if ended:
                self._in_both(self._observed)
        if self.never_set and steps == _STEPS:  # in fewer, play may not have come to a field
            raise self._unset(sorted(self.never_set))

    def _begin(self, seed: int) -> None:
        worlds = self.worlds
        worlds[0], worlds["steps"] = np.zeros((), worlds.dtype), 0
        for name in self.reset_fields:
            worlds[name][1] = np.ones((), worlds.dtype[name].base)
        for world in range(2):
            seed_streams(worlds[world : world + 1], seed, first_world=0)
            self.start(self.rules, worlds[world])
        # An array may have room to spare, or be filled by a step. What it holds then shows in play.
        if unset := [name for name in self.reset_fields if worlds[name].ndim == 1 and self._differences(name).all()]:
            raise self._unset(unset)

    def _differences(self, field: str) -> np.ndarray:
        new, used = self.worlds[field]
        return np.asarray((new != used) & (new == new))  # NaN differs even from itself

    def _unset(self, fields: list[str]) -> InputError:
        code = functions_reached(type(self.domain).start)[0].__code__
        return InputError(
            f"{code.co_filename}, line {code.co_firstlineno}: start does not set all of "
            f"{', '.join(f'world.{name}' for name in fields)}, so one episode would carry over into the next"
        )

    def _in_both(self, act: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """What `act` gives in the new world, once it has given the same in the used one."""
        unlike = [name for name in self.fields if self._differences(name).any()]
        new = act(self.worlds[0], *arguments)
        try:
            used = act(self.worlds[1], *arguments)
        except InputError:
            raise self._unset(unlike) from None
        if not all(np.array_equal(*pair) for pair in zip(new, used, strict=True)):
            raise self._unset(unlike)
        return new

    def _observed(self, world: np.void) -> tuple[np.ndarray, np.ndarray]:
        codec, players = self.codec, self.domain.num_players
        rows = np.zeros((players, codec.observation_size), codec.space.dtype)
        state = np.zeros((players, self.domain.state_size), np.float32)
        self._write("observe", self.observe, world, rows)
        if self.reveal:
            self._write("reveal", self.reveal, world, state)
        if self.domain.observes_per_player and len(self.sampled) < players:
            # Once the sample has passed, compiled code writes the rest.
            self.batch.worlds.numpy()[0] = world
            self.batch.show_agents()
            latest = self.batch.latest
            rows, state = (
                latest.obs[0].numpy().copy(),
                state if latest.state is None else latest.state[0].numpy().copy(),
            )
        seen = rows[:, : codec.entries]
        for player, entry in np.argwhere(~((seen >= codec.low) & (seen <= codec.high)))[:1]:
            raise InputError(
                f"observe wrote {seen[player, entry]} in entry {entry}, which is outside observation_space"
            )
        return rows, state

    @cached_property
    def batch(self) -> BatchSimulator:
        return self.domain.simulator(1, CPU)

    def _write(self, name: str, write: Callable[..., None], world: np.void, rows: np.ndarray) -> None:
        again = np.ones_like(rows)
        if self.domain.observes_per_player:
            # Players are observed at the same time, so a write to the world, even by a random draw, would be a race.
            read_only = np.frombuffer(world.tobytes(), world.dtype)[0]
            again = rows.copy()
            again[self.sampled] = 1
            for player, own in product(self.sampled, (rows, again)):
                write(self.rules, read_only, player, own[player])
        else:
            for own in (rows, again):
                write(self.rules, world, own)
        for player, entry in np.argwhere(np.isnan(rows))[:1]:
            raise InputError(f"{name} wrote nan in entry {entry} of player {player}'s row")
        for player, entry in np.argwhere(rows != again)[:1]:
            raise InputError(f"{name} left entry {entry} of player {player}'s row unwritten; a row has {rows.shape[1]}")

    def _legal(self, rows: np.ndarray) -> np.ndarray:
        domain = self.domain
        legal = (
            rows[:, self.codec.entries :] != 0
            if domain.masks_actions
            else np.ones((len(rows), domain.num_actions), bool)
        )
        acting = legal.any(-1).sum()
        if acting == 0 or (domain.takes_turns and acting > 1):
            raise InputError(
                f"{acting} players have a legal action after {self.worlds['steps'][0]} steps of an episode"
            )
        return legal

    def _check_expert(self, name: str, rows: np.ndarray, legal: np.ndarray) -> None:
        expert, best = self.experts[name], np.zeros_like(legal)
        scratch = expert.scratch_for(self.domain)
        for own in [slice(None)] if expert.whole_world else self.sampled:
            self.choose[name](self.rules, rows[own], best[own], *([] if scratch is None else np.zeros(1, scratch)))
        for player in range(len(rows)) if expert.whole_world else self.sampled:
            if legal[player].any() and (not best[player].any() or (best[player] & ~legal[player]).any()):
                what = "an illegal action" if best[player].any() else "no action"
                raise InputError(f"the expert {name} flags {what} for the row {rows[player].tolist()!r:.80}")

    def _step(self, world: np.void, actions: np.ndarray) -> tuple[bool, np.ndarray]:
        """Whether the episode has ended, and the rewards."""
        domain, out = self.domain, np.zeros((4, len(actions)), np.float32)
        world["steps"] += 1
        code = self.advance(self.rules, world, actions.copy(), Result(*map(checked, out)))
        last_code = max(len(domain.scoring.outcomes), 1)
        if not isinstance(code, int | float | np.bool_ | np.integer) or not 0 <= code <= last_code:
            raise InputError(f"advance returned {code}, not False, True or the code of one of its scoring's outcomes")
        if not np.isfinite(out).all():
            raise InputError(f"advance paid {out[~np.isfinite(out)][0]}")
        if domain.shares_reward and len(set(out[0])) > 1:
            raise InputError(f"with shares_reward all players are paid alike, but advance paid {out[0].tolist()!r:.80}")
        return bool(code) or world["steps"] >= self.rules["step_limit"], out
