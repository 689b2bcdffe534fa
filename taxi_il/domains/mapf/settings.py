"""The keys of a path-finding task."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from taxi_il.domains.compiled import MAX_STEP_LIMIT, CompiledDomain
from taxi_il.domains.mapf.maps import checked_map
from taxi_il.grid.moving_ai import MAX_SIDE
from taxi_il.utils.validation import Checked

MAX_AGENTS, MAX_MAPS, MAX_CELLS = 16_384, 1024, 2**22
"""The last is of all a task's maps together."""

Place = tuple[int, int]
_ANY_CASE = BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)
_OF_A_GENERATOR = ("num_maps", "size", "density", "map_seed")


def _listed(goals: Any) -> Any:
    """In a snapshot a robot has one goal, and not a list of them."""
    return [goals] if isinstance(goals, list) and goals and isinstance(goals[0], int) else goals


class Start(Checked):
    agents: tuple[Place, ...]
    goals: tuple[Annotated[tuple[Place, ...], Field(min_length=1), BeforeValidator(_listed)], ...]
    """Each robot's, in order. When they run out, the next ones are drawn."""


class FleetSettings(CompiledDomain.Settings):
    maps: Annotated[tuple[Annotated[str, BeforeValidator(checked_map)], ...], Field(max_length=MAX_MAPS)] = ()
    generator: Annotated[Literal["random", "mazes", "warehouse"] | None, _ANY_CASE] = None
    num_maps: int | None = Field(None, ge=1, le=MAX_MAPS)
    size: int | None = Field(None, ge=5, le=MAX_SIDE)
    density: float | None = Field(None, ge=0, le=0.5)
    map_seed: int | None = Field(None, ge=0, lt=2**32)
    num_agents: int = Field(64, ge=1, le=MAX_AGENTS)
    on_target: Annotated[Literal["restart", "nothing"], _ANY_CASE] = "restart"
    step_limit: int = Field(256, ge=1, le=MAX_STEP_LIMIT)
    start: Start | None = None
    guidance: bool = True
    planner_effort: int = Field(4, ge=0, le=10_000)

    @model_validator(mode="before")
    @classmethod
    def _counts_the_start(cls, given: Any) -> Any:
        start = given.get("start") if isinstance(given, dict) else None
        agents = start.get("agents") if isinstance(start, dict) else None
        return {"num_agents": len(agents)} | given if isinstance(agents, list | tuple) else given

    @model_validator(mode="after")
    def _has_one_source_of_maps(self) -> Self:
        if bool(self.maps) == bool(self.generator):
            raise ValueError(f"give a map or a generator{', not both' if self.maps else ''}")
        if self.maps and (stray := [key for key in _OF_A_GENERATOR if getattr(self, key) is not None]):
            raise ValueError(f"{stray[0]} is for a generator, and this task has its own map")
        if self.generator == "warehouse" and self.density is not None:
            raise ValueError("density is for random maps and mazes")
        if self.generator and self.maps_to_generate * (self.size or 0) ** 2 > MAX_CELLS:
            raise ValueError(f"the maps would have over {MAX_CELLS:,} cells in all; lower num_maps or size")
        if self.start and len(self.maps) != 1:
            raise ValueError("a start is for a task with one map of its own")
        return self

    @property
    def maps_to_generate(self) -> int:
        usual = 16 if self.generator == "warehouse" else 256
        return self.num_maps or min(usual, max(2**17 // (self.size or 1) ** 2, 2))

    @property
    def is_lifelong(self) -> bool:
        return self.on_target == "restart"
