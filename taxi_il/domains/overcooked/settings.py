"""A kitchen's keys, as Overcooked-AI names them, and what they make each recipe pay and take."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from taxi_il.domains.compiled import MAX_STEP_LIMIT, CompiledDomain
from taxi_il.domains.overcooked.grid import Grid, rows_of
from taxi_il.domains.overcooked.items import MOST_OF_ONE_INGREDIENT, ingredients_in, recipe_with
from taxi_il.training.config import Fraction
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.validation import plain

USUAL_HORIZON, MAX_COOK_TIME = 400, 10_000
OLD_DYNAMICS_SIZE = 3
"""With `old_dynamics`, a pot starts itself at this many ingredients, whatever its size."""
VALUE_KEYS = "delivery_reward", "recipe_values", "onion_value", "tomato_value"
TIME_KEYS = "cook_time", "recipe_times", "onion_time", "tomato_time"
_USUAL_AMOUNT = 20
"""Of a recipe's value, and of its cook time."""

Value = Annotated[float, Field(ge=-(10**9), le=10**9)]
Time = Annotated[int, Field(ge=0, le=MAX_COOK_TIME)]
Horizon = Annotated[int, Field(ge=1, le=MAX_STEP_LIMIT)]
_AS_ROWS = BeforeValidator(lambda grid: rows_of(grid) if isinstance(grid, str) else grid)
_NONE_IS_EMPTY = BeforeValidator(lambda orders: () if orders is None else orders)
_ANY_CASE = BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)


class _Part(BaseModel):
    """Overcooked-AI writes more keys than its rules read, so unknown ones are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        names = {name.lower(): name for name in cls.model_fields}
        return {names.get(str(key).lower(), str(key).lower()): value for key, value in given.items()}


class Order(_Part):
    ingredients: tuple[Annotated[Literal["onion", "tomato"], _ANY_CASE], ...]

    @property
    def recipe(self) -> int:
        return recipe_with(self.ingredients.count("onion"), self.ingredients.count("tomato"))

    def __str__(self) -> str:
        return f"the order [{', '.join(self.ingredients):.120}]"


class Shaping(_Part):
    PLACEMENT_IN_POT_REW: Value
    DISH_PICKUP_REWARD: Value
    SOUP_PICKUP_REWARD: Value


class StartItem(_Part):
    model_config = ConfigDict(populate_by_name=True)

    name: Annotated[Literal["onion", "tomato", "dish", "soup"], _ANY_CASE]
    position: tuple[int, int] | None = None
    ingredients: tuple["StartItem", ...] = Field((), validation_alias="_ingredients")
    cooking_tick: int = -1


class StartPlayer(_Part):
    position: tuple[int, int]
    orientation: tuple[int, int]
    held_object: StartItem | None = None


class StartState(_Part):
    players: tuple[StartPlayer, ...]
    objects: tuple[StartItem, ...] = ()
    timestep: int = Field(0, ge=0)
    all_orders: tuple[Order, ...] = ()
    bonus_orders: tuple[Order, ...] = ()


class KitchenSettings(CompiledDomain.Settings):
    step_limit: Horizon = USUAL_HORIZON
    grid: Annotated[tuple[str, ...], _AS_ROWS]
    old_dynamics: bool = False
    max_num_ingredients: int = Field(3, ge=1, le=MOST_OF_ONE_INGREDIENT)
    start_all_orders: Annotated[tuple[Order, ...], _NONE_IS_EMPTY] = ()
    start_bonus_orders: Annotated[tuple[Order, ...], _NONE_IS_EMPTY] = ()
    order_bonus: Value = 2
    delivery_reward: Value | None = None
    recipe_values: tuple[Value, ...] | None = None
    onion_value: Value | None = None
    tomato_value: Value | None = None
    cook_time: Time | None = None
    recipe_times: tuple[Time, ...] | None = None
    onion_time: Time | None = None
    tomato_time: Time | None = None
    rew_shaping_params: Shaping | None = None
    start_state: StartState | None = None
    random_start_positions: bool = False
    random_start_items: Fraction = 0
    action_noise: Fraction = 0
    """The chance that a cook's action is replaced by one of the six, at random."""

    @model_validator(mode="before")
    @classmethod
    def _known_and_plain(cls, given: Any) -> Any:
        """Overcooked's word for the step limit is the horizon."""
        if isinstance(given, Mapping) and "horizon" in given:
            if "step_limit" in given:
                raise InputError("give horizon or step_limit, not both")
            with validating("horizon"):
                TypeAdapter(Horizon).validate_python(plain(given["horizon"]))
            given = {"step_limit" if key == "horizon" else key: value for key, value in given.items()}
        return super()._known_and_plain(given)  # type: ignore[operator]

    @field_validator("grid")
    @classmethod
    def _is_a_kitchen(cls, grid: tuple[str, ...]) -> tuple[str, ...]:
        grid = tuple(row.upper() for row in grid)
        Grid(grid)
        return grid

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._check_orders("start_", self.start_all_orders, self.start_bonus_orders)
        if self.old_dynamics and {len(order.ingredients) for order in self.start_all_orders} != {OLD_DYNAMICS_SIZE}:
            raise InputError("old_dynamics needs start_all_orders, with exactly three ingredients in every order")
        self._check_amounts(*VALUE_KEYS)
        self._check_amounts(*TIME_KEYS)
        if (longest := max(map(self.time_of, self.possible_recipes()))) > MAX_COOK_TIME:
            raise InputError(f"onion_time and tomato_time add up to {longest:,} steps; the limit is {MAX_COOK_TIME:,}")
        if state := self.start_state:
            self._check_orders("start_state.", state.all_orders, state.bonus_orders)
            if state.timestep >= self.step_limit:
                raise InputError(f"start_state.timestep is {state.timestep}, but the horizon is {self.step_limit}")
        return self

    @property
    def shaping(self) -> Shaping:
        return self.rew_shaping_params or Shaping(PLACEMENT_IN_POT_REW=3, DISH_PICKUP_REWARD=3, SOUP_PICKUP_REWARD=5)

    @property
    def largest_soup(self) -> int:
        """A random start has soups of up to three, whatever the pot's size."""
        return max(self.max_num_ingredients, 3)

    def possible_recipes(self) -> list[int]:
        return _recipes_up_to(self.largest_soup)

    def payments(self) -> dict[int, float]:
        """What each recipe that is an order earns."""
        state = self.start_state
        orders = state.all_orders if state else self.start_all_orders
        bonus = {order.recipe for order in (state.bonus_orders if state else self.start_bonus_orders)}
        amounts = self.delivery_reward, self.recipe_values, self.onion_value, self.tomato_value
        return {
            recipe: self._amount(recipe, *amounts) * (self.order_bonus if recipe in bonus else 1)
            for recipe in self._ordered(orders)
        }

    def time_of(self, recipe: int) -> int:
        return int(self._amount(recipe, self.cook_time, self.recipe_times, self.onion_time, self.tomato_time))

    def _amount(
        self, recipe: int, for_all: float | None, listed: Any, per_onion: float | None, per_tomato: float | None
    ) -> float:
        """As in Overcooked-AI, a 0 counts only in a list. Elsewhere it stands for a key that was not given."""
        written = [order.recipe for order in self.start_all_orders]
        if for_all:
            return for_all
        if listed and recipe in written:
            return listed[written.index(recipe)]
        onions, tomatoes = ingredients_in(recipe)
        return onions * per_onion + tomatoes * per_tomato if per_onion and per_tomato else _USUAL_AMOUNT

    def _ordered(self, orders: Sequence[Order]) -> list[int]:
        return [order.recipe for order in orders] or _recipes_up_to(self.max_num_ingredients)

    def _check_orders(self, prefix: str, orders: Sequence[Order], bonus_orders: Sequence[Order]) -> None:
        for key, listed in ((f"{prefix}all_orders", orders), (f"{prefix}bonus_orders", bonus_orders)):
            seen = set()
            for order in listed:
                if not 1 <= len(order.ingredients) <= self.max_num_ingredients:
                    raise InputError(f"{key}: {order} should have 1 to {self.max_num_ingredients} ingredients")
                if order.recipe in seen:
                    raise InputError(f"{key}: {order} is listed twice")
                seen.add(order.recipe)
        for order in bonus_orders:
            if order.recipe not in self._ordered(orders):
                raise InputError(f"{prefix}bonus_orders: {order} is not among {prefix}all_orders")

    def _check_amounts(self, for_all: str, listed: str, per_onion: str, per_tomato: str) -> None:
        given = [key for key in (for_all, listed, per_onion, per_tomato) if getattr(self, key) is not None]
        if (per_onion in given) != (per_tomato in given):
            raise InputError(f"give both {per_onion} and {per_tomato}, or neither")
        if len(set(given) - {per_tomato}) > 1:
            raise InputError(f"give {given[0]} or {given[1]}, not both")
        orders = len(self.start_all_orders)
        if listed in given and not 0 < orders == len(getattr(self, listed)):
            raise InputError(f"{listed} should have one entry for each order in start_all_orders, which has {orders}")


def _recipes_up_to(size: int) -> list[int]:
    return [recipe_with(onions, count - onions) for count in range(1, size + 1) for onions in range(count, -1, -1)]
