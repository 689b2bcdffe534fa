"""Draws a world as text or as a picture, from its taxis' observations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
from PIL import Image

from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.utils.drawing import ALARM, INK, MUTED, PAPER, Pen, Point, font, painted, rendered

Place = tuple[int, int]

_ROAD, _LINES, _BLOCKED, _DEAD, _FUEL = "#f6f5f1", "#e2e0d8", "#596273", "#b6bac2", "#16a34a"
_STATIONS = {"F": ("#d3efd9", "#2f8248"), "G": ("#d5e7f8", "#2f6aa3")}
_TAXI_COLOURS = ("#fbbf24", "#5cc8f5", "#f9a0c8", "#8edb6a", "#c0a8fb", "#fb9a57", "#5ee0cb", "#d6bd98")
_PASSENGER_COLOURS = (
    *("#2563eb", "#d6336c", "#0f8f7f", "#7c3aed", "#e8590c"),
    *("#5c940d", "#8a5a2b", "#0b7bb0", "#b5179e", "#475569"),
)
_MIN_WIDTH, _MARGIN, _STATUS_HEIGHT = 240, 6, 26


def render(variants: Sequence[Options], obs: np.ndarray, mode: str) -> str | np.ndarray | None:
    """`obs` is [taxis, entries]."""
    scene = Scene.read(variants, obs)
    return rendered(mode, partial(draw_text, scene), partial(draw_picture, scene))


@dataclass(frozen=True)
class Taxi:
    number: int
    place: Place | None
    """None once an environment has stopped showing it."""
    fuel: int | None
    engine_on: bool
    is_dead: bool

    @property
    def colour(self) -> str:
        return _DEAD if self.is_dead else _TAXI_COLOURS[self.number % len(_TAXI_COLOURS)]

    @property
    def condition(self) -> str:
        return "dead" if self.is_dead else "" if self.engine_on else "engine off"


@dataclass(frozen=True)
class Passenger:
    number: int
    place: Place | None
    destination: Place | None
    carrier: int | None
    has_arrived: bool
    since_call: int | None
    """In steps, with `demand`."""
    colour: str

    @property
    def label(self) -> int | str:
        """With `demand` a passenger's number changes as others leave, so a picture shows the wait instead."""
        return self.number if self.since_call is None else self.since_call if self.carrier is None else ""


@dataclass(frozen=True)
class Scene:
    options: Options
    taxis: list[Taxi]
    passengers: list[Passenger]
    clock: int | None
    """With `demand`."""

    @classmethod
    def read(cls, variants: Sequence[Options], obs: np.ndarray) -> "Scene":
        # A row may be longer than its fields: batches pad it, and may end it with the task's variant.
        options = variants[obs[0, -1] if len(variants) > 1 else 0]
        views = [
            dict(zip(observation_fields(options, taxi), row, strict=False)) for taxi, row in enumerate(obs.tolist())
        ]
        taxis = [_read_taxi(number, view) for number, view in enumerate(views)]
        witness = next((view for taxi, view in zip(taxis, views, strict=True) if taxi.place), None)
        if witness is None:
            return cls(options, taxis, [], None)
        slots = [_read_passenger(number, witness, len(taxis)) for number in range(options.num_passengers)]
        return cls(
            options, taxis, [own for own in slots if not (options.demand and own.has_arrived)], witness.get("clock")
        )

    @property
    def waiting(self) -> list[Passenger]:
        return [passenger for passenger in self.passengers if passenger.carrier is None and not passenger.has_arrived]

    def seen_by(self, number: int) -> "Scene":
        """Without whatever lies beyond that taxi's field of view."""
        here, view = self.taxis[number].place, self.options.taxis[number].field_of_view
        if here is None or view is None:
            return self

        def seen(place: Place | None) -> Place | None:
            return place if place and np.abs(np.subtract(place, here)).max() <= view else None

        taxis = [replace(taxi, place=seen(taxi.place)) for taxi in self.taxis]
        passengers = [
            replace(
                own,
                place=seen(own.place),
                destination=seen(own.destination),
                carrier=own.carrier if seen(own.place) else None,
            )
            for own in self.passengers
        ]
        return replace(self, taxis=taxis, passengers=passengers)

    def riders(self, taxi: Taxi) -> list[Passenger]:
        return [passenger for passenger in self.passengers if passenger.carrier == taxi.number]


def _read_taxi(number: int, view: dict[str, int]) -> Taxi:
    if view["location_row"] < 0:
        return Taxi(number, None, None, engine_on=False, is_dead=True)
    place = view["location_row"], view["location_col"]
    return Taxi(number, place, view.get("remaining_fuel"), view.get("engine_on") != 0, view.get("is_dead") == 1)


def _read_passenger(number: int, view: dict[str, int], num_taxis: int) -> Passenger:
    own = f"passenger_{number}_"
    carriers = (taxi for taxi in range(num_taxis) if view.get(f"{own}in_taxi_{taxi}") or view.get(f"{own}picked_up"))
    delivers, since_call = f"{own}arrived" in view, view.get(f"{own}steps_since_call")
    identity = number if since_call is None else view["clock"] - since_call
    return Passenger(
        number,
        place=(view[f"{own}location_row"], view[f"{own}location_col"]),
        destination=(view[f"{own}destination_row"], view[f"{own}destination_col"]) if delivers else None,
        carrier=next(carriers, None),
        has_arrived=view.get(f"{own}arrived") == 1,
        since_call=since_call,
        colour=_PASSENGER_COLOURS[identity % len(_PASSENGER_COLOURS)],
    )


def draw_text(scene: Scene, coloured: bool = False) -> str:
    """The map, then a line for each taxi. T is a taxi (x if dead), P a waiting passenger and D a destination."""

    def paint(text: str, colour: str | None, ink: str = PAPER) -> str:
        return painted(text, colour if coloured else None, ink)

    options, grid = scene.options, scene.options.domain_map
    width = len(f"P{max(options.num_taxis, options.num_passengers) - 1}")
    marks: dict[Place | None, str] = {}  # of several things in a cell, the last one written shows
    for passenger in scene.passengers:
        if not passenger.has_arrived:
            marks[passenger.destination] = paint(f"D{passenger.number}".ljust(width), _ROAD, passenger.colour)
    for passenger in scene.waiting:
        marks[passenger.place] = paint(f"P{passenger.number}".ljust(width), passenger.colour)
    for taxi in sorted(scene.taxis, key=lambda taxi: not taxi.is_dead):
        marks[taxi.place] = paint(f"{'x' if taxi.is_dead else 'T'}{taxi.number}".ljust(width), taxi.colour, INK)

    def cell(row: int, col: int) -> str:
        symbol, gap = grid.rows[row + 1][2 * col + 1], grid.rows[row + 1][2 * col + 2]
        return marks.get((row, col), "#" * width if symbol == "X" else symbol.ljust(width)) + gap

    border = "+" + "-" * (grid.width * (width + 1) - 1) + "+"
    lines = [
        border,
        *("|" + "".join(cell(row, col) for col in range(grid.width)) for row in range(grid.height)),
        border,
    ]
    for taxi in scene.taxis:
        riders = " ".join(paint(f"P{rider.number}", rider.colour) for rider in scene.riders(taxi))
        fuel = "" if taxi.fuel is None else f"fuel {taxi.fuel}/{options.taxis[taxi.number].max_fuel}"
        facts = ", ".join(filter(None, [taxi.condition, fuel, f"carries {riders}" if riders else "no riders"]))
        lines.append(f"{paint(f'T{taxi.number}', taxi.colour, INK)} {facts}")
    if options.demand:
        waits = ", ".join(f"{paint(f'P{own.number}', own.colour)} for {own.since_call}" for own in scene.waiting)
        lines.append(f"waiting: {waits or 'nobody'}")
    elif not options.pickup_only:
        arrived = sum(passenger.has_arrived for passenger in scene.passengers)
        lines.append(f"delivered {arrived}/{options.num_passengers}")
    return "\n".join(lines)


def draw_picture(scene: Scene, history: Sequence[Scene] = ()) -> Image.Image:
    """The map over a strip of fuel and riders, always of one size for a task. `history` is drawn as trails.

    A disc is a waiting passenger, a frame of the same colour and number its destination, and a tick an arrival.
    With `demand`, a disc's number is the steps waited, and a ring marks a new call.
    """
    options = scene.options
    board = _Board(options.domain_map)
    width = max(board.width, _MIN_WIDTH)
    columns = max(1, min(options.num_taxis, width // _MIN_WIDTH))
    height = board.height + _STATUS_HEIGHT * -(-options.num_taxis // columns)
    pen = Pen(width, height)
    pen.image.paste(_streets(board))
    moves = {
        (old.place, new.place): old.colour
        for before, after in pairwise(history)
        for old, new in zip(before.taxis, after.taxis, strict=True)
        if old.place and new.place and old.place != new.place
    }
    for (start, end), colour in moves.items():
        pen.arrow(board.centre(start), board.centre(end), colour, max(2, 0.07 * board.cell), lane=0.13)
    _draw_contents(pen, board, scene)
    for taxi in scene.taxis:
        row, column = divmod(taxi.number, columns)
        corner = _MARGIN + column * width // columns, board.height + row * _STATUS_HEIGHT
        _draw_status(pen, corner, width // columns - 2 * _MARGIN, scene, taxi)
    return pen.picture()


@dataclass(frozen=True)
class _Board:
    """Where a map's cells lie, in pixels."""

    grid: Grid

    @property
    def cell(self) -> int:
        return min(max(640 // max(self.grid.height, self.grid.width), 22), 40)

    @property
    def width(self) -> int:
        return self.grid.width * self.cell + 2 * _MARGIN

    @property
    def height(self) -> int:
        return self.grid.height * self.cell + 2 * _MARGIN

    def centre(self, place: Point) -> Point:
        return _MARGIN + (place[1] + 0.5) * self.cell, _MARGIN + (place[0] + 0.5) * self.cell


@lru_cache(maxsize=4)
def _streets(board: _Board) -> Image.Image:
    grid, cell = board.grid, board.cell
    pen = Pen(board.width, board.height)
    for index, symbol in enumerate(grid.symbols):
        centre = board.centre(divmod(index, grid.width))
        pen.box(centre, (cell, cell), _BLOCKED if symbol == "X" else _ROAD, edge=None if symbol == "X" else _LINES)
        if symbol in _STATIONS:
            fill, ink = _STATIONS[symbol]
            pen.box(centre, (cell - 2, cell - 2), fill)
            pen.text(centre, symbol, 0.45 * cell, ink)
    for row, col in np.ndindex(grid.height, grid.width - 1):
        if grid.rows[row + 1][2 * col + 2] == "|":
            pen.box(board.centre((row, col + 0.5)), (3, cell + 1), INK)
    frame = grid.width * cell + 4, grid.height * cell + 4
    pen.box((board.width / 2, board.height / 2), frame, None, radius=4, edge=INK, line=3)
    return pen.image


def _draw_contents(pen: Pen, board: _Board, scene: Scene) -> None:
    cell = board.cell
    for passenger in scene.passengers:
        if passenger.destination:
            x, y = board.centre(passenger.destination)
            pen.box((x, y), (0.82 * cell, 0.82 * cell), PAPER, 0.12 * cell, passenger.colour, 0.06 * cell)
            if passenger.has_arrived:
                tick = [(x + right * cell, y + down * cell) for right, down in ((-0.2, 0), (-0.06, 0.15), (0.2, -0.16))]
                pen.line(tick, passenger.colour, 0.08 * cell)
            elif passenger.since_call is None:
                pen.text((x, y), passenger.number, 0.42 * cell, passenger.colour)
    crowds: dict[Place, list[Taxi | Passenger]] = defaultdict(list)
    things: list[Taxi | Passenger] = [*scene.taxis, *scene.waiting]
    for thing in things:
        if thing.place:
            crowds[thing.place].append(thing)
    for place, crowd in crowds.items():
        x, y = board.centre(place)
        size = cell if len(crowd) == 1 else 0.72 * cell
        for shift, thing in zip(cell * np.linspace(-0.19, 0.19, len(crowd)) * (len(crowd) > 1), crowd, strict=True):
            if isinstance(thing, Taxi):
                _draw_taxi(pen, (x + shift, y + shift), size, thing, len(scene.taxis) > 1)
            else:
                _draw_passenger(pen, (x + shift, y + shift), 0.66 * size, thing)


def _draw_passenger(pen: Pen, centre: Point, size: float, passenger: Passenger) -> None:
    pen.box(centre, (size + 2, size + 2), passenger.colour, radius=size, edge=PAPER)
    pen.text(centre, passenger.label, 0.62 * size, PAPER)
    if passenger.since_call == 0:
        pen.box(centre, (1.6 * size, 1.6 * size), None, radius=size, edge=passenger.colour, line=2)


def _draw_taxi(pen: Pen, centre: Point, size: float, taxi: Taxi, is_numbered: bool) -> None:
    x, y = centre
    line = max(1, 0.035 * size)
    pen.box((x, y - 0.33 * size), (0.2 * size, 0.12 * size), INK, 0.03 * size)
    pen.box((x, y - 0.1 * size), (0.6 * size, 0.42 * size), taxi.colour, 0.12 * size, INK, line)
    for side in (-1, 1):
        pen.box((x + side * 0.27 * size, y + 0.32 * size), (0.16 * size, 0.18 * size), INK, 0.04 * size)
    pen.box((x, y + 0.11 * size), (0.84 * size, 0.38 * size), taxi.colour, 0.1 * size, INK, line)
    pen.box((x, y - 0.17 * size), (0.4 * size, 0.11 * size), PAPER, 0.03 * size)
    for side in (-1, 1):
        lamp = ALARM if taxi.is_dead else PAPER if taxi.engine_on else INK
        pen.box((x + side * 0.28 * size, y + 0.1 * size), (0.11 * size, 0.11 * size), lamp, size)
    if is_numbered:
        pen.text((x, y + 0.11 * size), taxi.number, 0.32 * size, INK)
    if taxi.is_dead:
        for side in (-1, 1):
            pen.line(
                [(x + end * 0.16 * size, y + (side * end * 0.16 - 0.24) * size) for end in (-1, 1)], ALARM, 2 * line
            )


def _draw_status(pen: Pen, corner: Point, width: float, scene: Scene, taxi: Taxi) -> None:
    x, y = corner[0], corner[1] + _STATUS_HEIGHT / 2 - 1
    _draw_taxi(pen, (x + 12, y), 24, taxi, len(scene.taxis) > 1)
    x += 30
    if tank := scene.options.taxis[taxi.number].max_fuel:
        share = (taxi.fuel or 0) / tank
        pen.box((x + 20, y), (40, 8), _LINES)
        if share:
            pen.box((x + 20 * share, y), (40 * share, 8), _FUEL if share > 0.25 else ALARM)
        pen.text((x + 44, y), taxi.fuel or 0, 12, MUTED, "lm")
        x += 50 + 7 * len(str(tank))
    riders = scene.riders(taxi)
    if label := taxi.condition or ("" if riders else "no riders"):
        pen.text((x, y), label, 12, ALARM if taxi.is_dead else MUTED, "lm")
        x += font(12).getlength(label) + 6
    pitch = min(20, (corner[0] + width - x - 18) / max(len(riders) - 1, 1))
    for seat, rider in enumerate(riders):
        _draw_passenger(pen, (x + 9 + seat * pitch, y), 17, rider)
