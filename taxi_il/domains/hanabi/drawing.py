"""A game in words, as text and as a picture."""

from typing import NamedTuple

from PIL import Image

from taxi_il.domains.hanabi.rules import NOBODY
from taxi_il.domains.hanabi.settings import COLOUR_LETTERS, GameSettings
from taxi_il.domains.hanabi.tables import COLOUR_HINT, DISCARD, PLAY
from taxi_il.sim.records import Record
from taxi_il.utils.drawing import ALARM, INK, MUTED, PAPER, Pen, Point

LEGEND = (
    "Each picture is the game's end: the fireworks with their discards, then the hands, oldest card first. "
    "Under a card are the colours and ranks that its holder's hints leave possible."
)

_COLOUR_NAMES = ("red", "yellow", "green", "white", "blue")
_FILLS = ("#dc2626", "#facc15", "#15803d", "#e5e7eb", "#2563eb")
_INKS = (PAPER, INK, PAPER, INK, PAPER)
_FAINT, _TURN = "#d1d5db", "#fff7ed"
_CARD, _PITCH, _MARGIN, _NAME_WIDTH = (40, 50), 56, 8, 68
_FIREWORKS_Y, _HANDS_TOP, _HAND_HEIGHT = 74, 142, 92


class _HeldCard(NamedTuple):
    card: int
    colours: list[int]
    """Those that its holder's hints leave possible."""
    ranks: list[int]
    is_touched: bool
    """By the last move."""


def _hand(game: GameSettings, world: Record, seat: int) -> list[_HeldCard]:
    was_hinted = world.mover != NOBODY and world.move_kind >= COLOUR_HINT and world.hint_target == seat
    held = []
    for slot in range(world.hand_sizes[seat]):
        known = int(world.knowledge[seat, slot])
        possible = [divmod(card, game.ranks) for card in range(game.colors * game.ranks) if known >> card & 1]
        colours, ranks = (sorted(set(values)) for values in zip(*possible, strict=True))
        held.append(
            _HeldCard(int(world.hands[seat, slot]), colours, ranks, bool(was_hinted and world.touched >> slot & 1))
        )
    return held


def _discarded_ranks(game: GameSettings, world: Record, colour: int) -> list[int]:
    discards = (card for bit, card in enumerate(game.deck) if int(world.discards) >> bit & 1)
    return [card % game.ranks for card in discards if card // game.ranks == colour]


def _last_move(game: GameSettings, world: Record) -> str:
    if world.mover == NOBODY:
        return "the cards are dealt"
    if world.move_kind in (PLAY, DISCARD):
        verb = "discards" if world.move_kind == DISCARD else "plays" if world.has_scored else "misplays"
        return f"player_{world.mover} {verb} {game.card_name(world.move_card)}"
    named = _COLOUR_NAMES[world.hint_value] if world.move_kind == COLOUR_HINT else world.hint_value + 1
    return f"player_{world.mover} hints {named} to player_{world.hint_target}"


def action_names(game: GameSettings) -> tuple[str, ...]:
    """Cards count from the left. With more than two players, `+2` is the one who sits two places on."""
    moves = [f"{verb} card {slot + 1}" for verb in ("discard", "play") for slot in range(game.hand_size)]
    targets = [f" to +{places}" if game.players > 2 else "" for places in range(1, game.players)]
    values = _COLOUR_NAMES[: game.colors], [f"{rank + 1}s" for rank in range(game.ranks)]
    return (*moves, *(f"hint {value}{target}" for kind in values for target in targets for value in kind))


def _digits(ranks: list[int]) -> str:
    return "".join(str(rank + 1) for rank in ranks)


def game_text(game: GameSettings, world: Record) -> str:
    """Under each card are the colours and the ranks that its holder's hints leave possible."""

    def row(label: str, cells: list[str]) -> str:
        return (label.ljust(11) + "".join(cell.ljust(6) for cell in cells)).rstrip()

    letters = COLOUR_LETTERS[: game.colors]
    discards = {letter: _digits(_discarded_ranks(game, world, colour)) for colour, letter in enumerate(letters)}
    lines = [
        f"score {world.score}, hints {world.tokens}, lives {world.lives}, deck {len(game.deck) - world.dealt}",
        row(
            "fireworks", [f"{letter}{height or '-'}" for letter, height in zip(letters, world.fireworks, strict=False)]
        ),
        row("discards", [" ".join(letter + ranks for letter, ranks in discards.items() if ranks)]),
    ]
    for seat in range(game.players):
        hand = _hand(game, world, seat)
        name = f"player_{seat}{'*' if seat == world.turn else ''}"
        lines.append(row(name, [game.card_name(held.card) for held in hand]))
        lines.append(row("", ["".join(letters[colour] for colour in held.colours) for held in hand]))
        lines.append(row("", [_digits(held.ranks) for held in hand]))
    return "\n".join([*lines, _last_move(game, world)])


def game_picture(game: GameSettings, world: Record, face_down: int | None = None) -> Image.Image:
    """`face_down` is the seat whose cards are not shown."""
    width = 2 * _MARGIN + _NAME_WIDTH + _PITCH * max(game.hand_size, game.colors, 4)
    height = _HANDS_TOP + _HAND_HEIGHT * game.players + 24
    pen = Pen(width, height)
    counts = {
        "score": f"{world.score}/{game.colors * game.ranks}",
        "hints": f"{world.tokens}/{game.max_information_tokens}",
        "lives": f"{world.lives}/{game.max_life_tokens}",
        "deck": f"{len(game.deck) - world.dealt}",
    }
    for place, (label, value) in enumerate(counts.items()):
        x = (place + 0.5) * width / len(counts)
        pen.text((x, 10), label, 11, MUTED)
        pen.text((x, 28), value, 17, ALARM if label == "lives" and world.lives < game.max_life_tokens else INK)
    _draw_fireworks(pen, game, world)
    for seat in range(game.players):
        top = _HANDS_TOP + _HAND_HEIGHT * seat
        if seat == world.turn:
            pen.box((width / 2, top + _HAND_HEIGHT / 2), (width - 4, _HAND_HEIGHT - 2), _TURN, 8, "#fdba74")
        pen.text((_MARGIN, top + 33), f"player_{seat}", 13, INK if seat == world.turn else MUTED, "lm")
        for slot, held in enumerate(_hand(game, world, seat)):
            _draw_held(pen, game, (_column(slot), top + 33), held, seat == face_down)
    pen.text((width / 2, height - 12), _last_move(game, world), 13, INK)
    return pen.picture()


def _column(index: int) -> float:
    return _MARGIN + _NAME_WIDTH + _PITCH * (index + 0.5)


def _draw_card(pen: Pen, centre: Point, colour: int, rank: int, size: Point = _CARD) -> None:
    pen.box(centre, size, _FILLS[colour], size[0] / 7, MUTED if _INKS[colour] == INK else None, 0.5)
    pen.text(centre, rank + 1, max(size[1] * 0.55, 10), _INKS[colour])


def _draw_fireworks(pen: Pen, game: GameSettings, world: Record) -> None:
    pen.text((_MARGIN, _FIREWORKS_Y), "fireworks", 13, MUTED, "lm")
    pen.text((_MARGIN, _FIREWORKS_Y + 38), "discards", 13, MUTED, "lm")
    for colour in range(game.colors):
        x, height = _column(colour), int(world.fireworks[colour])
        if height:
            _draw_card(pen, (x, _FIREWORKS_Y), colour, height - 1)
        else:
            pen.box((x, _FIREWORKS_Y), _CARD, None, 6, _FILLS[colour], 2)
        for index, rank in enumerate(_discarded_ranks(game, world, colour)):
            line, place = divmod(index, 5)
            _draw_card(pen, (x + 10.5 * (place - 2), _FIREWORKS_Y + 38 + 15 * line), colour, rank, (9, 13))


def _draw_held(pen: Pen, game: GameSettings, centre: Point, held: _HeldCard, is_face_down: bool) -> None:
    x, y = centre
    if held.is_touched:
        pen.box(centre, (_CARD[0] + 8, _CARD[1] + 8), None, 9, INK, 2)
    if is_face_down:
        pen.box(centre, _CARD, MUTED, _CARD[0] / 7)
        pen.text(centre, "?", 24, PAPER)
    else:
        _draw_card(pen, centre, *divmod(held.card, game.ranks))
    for colour in held.colours:
        pen.box((x + 9 * (colour - (game.colors - 1) / 2), y + 36), (7, 7), _FILLS[colour], 3.5, MUTED, 0.5)
    for rank in range(game.ranks):
        pen.text((x + 9 * (rank - (game.ranks - 1) / 2), y + 48), rank + 1, 11, INK if rank in held.ranks else _FAINT)
