"""What multi-taxi's interface adds to both a Gymnasium and a PettingZoo environment."""

import warnings
from functools import cached_property
from typing import Any

from taxi_il.domains.taxi.envs.arguments import OptionAttributes
from taxi_il.domains.taxi.envs.lookahead import Lookahead
from taxi_il.domains.taxi.envs.single_world import SingleWorld
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.compiled_envs import Adapter
from taxi_il.utils.errors import InputError, unknown

FIRST_AGENT = "taxi_0"


class TaxiEnv(OptionAttributes, Adapter):
    """With a `domain` it is `make_env`'s, which shows a task's view alone. Without one, it takes `options`."""

    interface: str
    world: SingleWorld

    def __init__(
        self, domain: Any, /, render_mode: str | None = None, initial_seed: int | None = None, **options: Any
    ) -> None:
        task = domain.task if domain else Task("", Options.from_keywords(options))
        super().__init__(domain, render_mode, SingleWorld(task, render_mode, bool(domain) and task.has_view))
        self.seed(initial_seed)
        self.options, self.metadata["name"] = task.variants[0], self.interface
        self.possible_agents, self.agents = list(self.world.agents), list(self.world.agents)
        if not domain and any(taxi.field_of_view is not None and not taxi.has_image for taxi in self.options.taxis):
            warnings.warn(
                "symbolic observations show the whole map, as multi-taxi's do; make_env gives a task's view alone",
                stacklevel=3,
            )

    def seed(self, seed: int | None = None) -> None:
        self.world.seed(seed)

    def get_action_map(self, agent: str = FIRST_AGENT) -> dict[str, int]:
        return {name: action for action, name in self.get_action_meanings(agent).items()}

    def get_action_meanings(self, agent: str = FIRST_AGENT) -> dict[int, str]:
        return dict(enumerate(self.world.action_names[self._taxi(agent)]))

    def get_observation_meanings(self, agent: str = FIRST_AGENT) -> Any:
        return self.world.observation_meanings(self._taxi(agent))

    def observe(self, agent: str = FIRST_AGENT) -> Any:
        return self._world_at(None).observation(self._taxi(agent))

    def snapshot(self) -> State:
        """A copy, so edits take effect through `set_state`."""
        return self._world_at(None).state()

    def set_state(self, state: State) -> None:
        """Carry on from `state`, even after the episode has ended. The random stream stays where it is."""
        self.world.set_state(state, staying=self.agents)
        self.agents = self.world.agents_in_episode()

    def objective_achieved(self, state: State | None = None) -> bool:
        return self._world_at(state).is_solved()

    def env_done(self, state: State | None = None) -> bool:
        """Whether the objective is achieved, all taxis are dead, or the step limit is reached."""
        return self._world_at(state).is_over()

    @cached_property
    def _lookahead(self) -> Lookahead:
        return Lookahead(self.options)

    def _world_at(self, state: State | None) -> SingleWorld:
        if state is not None:
            return self._lookahead.at(state)
        if not self.world.has_begun:
            raise InputError("there is no state yet; call reset()")
        return self.world

    def _taxi(self, agent: str) -> int:
        if agent not in self.possible_agents:
            raise unknown("agent", agent, self.possible_agents)
        return self.possible_agents.index(agent)
