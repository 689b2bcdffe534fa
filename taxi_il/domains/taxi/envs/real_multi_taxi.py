"""The real multi-taxi package as a backend."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from pettingzoo.utils.wrappers import BaseParallelWrapper

from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.enums import ObservationType
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.options import KEYWORDS, Options, TaxiOptions
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.external.host_batch import OUTCOME_KEY
from taxi_il.utils.errors import InputError

_RESET_OPTIONS = [name for name in KEYWORDS if name.startswith("distinct_") or name.endswith("_on_reset")]
_OUTCOMES = {"OBJECTIVE": Outcome.SOLVED, "COLLISION": Outcome.COLLISION, "STUCK_WITHOUT_FUEL": Outcome.OUT_OF_FUEL}
_DEATHS = {"DEAD", "COLLISION", "STUCK_WITHOUT_FUEL", "OUT_OF_TIME"}


def import_multi_taxi() -> ModuleType:
    try:
        import multi_taxi
    except ImportError as error:
        raise InputError(
            f"multi-taxi cannot be imported ({error}); install it with "
            'pip install "git+https://github.com/CLAIR-LAB-TECHNION/multi-taxi@0.5.0"'
        ) from None
    return multi_taxi


def is_real_multi_taxi(env: Any) -> bool:
    return type(env.unwrapped).__module__.startswith("multi_taxi.")


def real_keywords(options: Options) -> dict[str, Any]:
    """`options` as multi-taxi takes them."""
    multi_taxi = import_multi_taxi()
    keywords = {name: value for name, value in options.keywords().items() if name != "step_limit"}
    keywords["fuel_type"] = [multi_taxi.FuelType(taxi.fuel_type) for taxi in options.taxis]
    keywords["observation_type"] = [multi_taxi.ObservationType[taxi.observation_type.upper()] for taxi in options.taxis]
    keywords["reward_table"] = [
        {multi_taxi.Event[name]: reward for name, reward in taxi.reward_table.items()} for taxi in options.taxis
    ]
    return keywords


def options_of_real(env: Any) -> Options:
    """Read the options back from one of multi-taxi's environments."""
    real = env.unwrapped
    special: dict[str, Callable[[], Any]] = {
        "intermediate_dropoff_reward_by_distance": lambda: real.intermediate_dropoff_penalty_by_distance,
        "stochastic_actions": lambda: [
            real.stochastic_action_function.saf_dict[agent].probs_dict for agent in real.possible_agents
        ],
        "step_limit": lambda: None,
        "demand": lambda: None,
        # For a taxi without images it says 0.
        "field_of_view": lambda: [
            None if real.observation_type[agent] == ObservationType.SYMBOLIC else real.field_of_view[agent]
            for agent in real.possible_agents
        ],
    }

    def read(name: str) -> Any:
        if name in special:
            return special[name]()
        value = getattr(real, name)
        return [value[agent] for agent in real.possible_agents] if name in TaxiOptions.model_fields else value

    return Options.from_keywords({name: read(name) for name in KEYWORDS})


class RealTaxiEnv(BaseParallelWrapper):
    """multi-taxi with the task's step limit, on the starts that our simulator's world `world` would draw."""

    def __init__(self, task: Task, seed: int, world: int, start: Start | None = None) -> None:
        # The starts are ours, so its own reset, which some of these options crash, may keep its defaults.
        keywords = {name: value for name, value in real_keywords(task.options).items() if name not in _RESET_OPTIONS}
        real = import_multi_taxi()
        # Teachers read the symbolic half, and `pixels` features the image.
        keywords["observation_type"] = real.ObservationType["MIXED" if task.has_images else "SYMBOLIC"]
        super().__init__(real.multi_taxi_v0.parallel_env(**keywords))
        self._step_limit = task.options.step_limit
        starts = None if start is None else [start]
        self._dealer = Simulator(TaskTables(task, torch.device("cpu")), 1, seed, world, starts)
        self._has_dealt = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        _, info = self.env.reset(seed=seed)
        if seed is not None and self._has_dealt:  # a resumed run, which should not see its first starts again
            self._dealer.seed(seed)
        self._has_dealt = True
        self._dealer.reset()
        start, state = self._dealer.current_start(0), self.unwrapped.state()
        for taxi, place in zip(state.taxis, start.taxis, strict=True):
            taxi.location = place
        for index, passenger in enumerate(state.passengers):
            passenger.location = start.passengers[index]
            if start.destinations:
                passenger.destination = start.destinations[index]
        self.unwrapped.set_state(state)
        self._steps = 0
        self._events: set[str] = set()
        return self.unwrapped.observe_all(), info

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        obs, reward, terminated, _, info = self.env.step(actions)
        self._steps += 1
        self._events |= {event.name for own in info.values() for event in own["events"]}
        outcome = next((outcome for name, outcome in _OUTCOMES.items() if name in self._events), Outcome.OUT_OF_TIME)
        truncated = {agent: self._steps == self._step_limit and not ended for agent, ended in terminated.items()}
        for own in info.values():
            # Its own flag comes a step late, so a learner would train on an action that did nothing.
            own["dead"] = any(event.name in _DEATHS for event in own["events"])
            own[OUTCOME_KEY] = outcome
        return obs, reward, terminated, truncated, info
