"""Answers questions about any state, by playing it in a spare world."""

import math
from collections.abc import Container, Mapping
from itertools import product
from typing import Any, NamedTuple

from taxi_il.domains.taxi.envs.single_world import SingleWorld
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.utils.errors import InputError


class Transition(NamedTuple):
    """The middle four are by agent, or for a single taxi its own."""

    state: State
    reward: Any
    terminated: Any
    truncated: Any
    info: Any
    probability: float

    def of(self, agent: str) -> "Transition":
        reward, terminated, truncated, info = (column[agent] for column in self[1:-1])
        return Transition(self.state, reward, terminated, truncated, info, self.probability)


class Lookahead:
    def __init__(self, options: Options) -> None:
        self._options = options
        # Without chance, so that it performs whichever action it is given.
        self._world = SingleWorld(Task("", options.with_taxis(stochastic_actions={}, observation_type="symbolic")))

    def at(self, state: State) -> SingleWorld:
        self._world.set_state(state)
        return self._world

    def transitions(self, state: State, actions: Mapping[str, Any], present: Container[str]) -> list[Transition]:
        """One for each combination of the actions that chance may perform in place of the chosen ones."""
        if not isinstance(actions, Mapping):
            raise InputError(f"expected a dict of actions keyed by the taxis' names, not {actions!r:.60}")
        world, staying = self._world, [agent for agent in actions if agent in present]
        world.set_state(state, staying)
        taxis = {agent: world.agents.index(agent) for agent in world.agents_in_episode()}
        world.set_actions(actions, taxis)
        desired = {agent: world.action_names[taxi][world.actions[taxi]] for agent, taxi in taxis.items()}
        chances = [
            self._options.taxis[taxi].stochastic_actions.get(desired[agent], {desired[agent]: 1.0}).items()
            for agent, taxi in taxis.items()
        ]
        transitions: list[Transition] = []
        for performed in product(*chances):
            if transitions:
                world.set_state(state, staying)
            for taxi, (name, _) in zip(taxis.values(), performed, strict=True):
                world.set_action(taxi, world.action_names[taxi].index(name))
            world.step()
            _, reward, terminated, truncated, info = world.results(taxis)
            for agent, own in info.items():
                own["desired_action"] = desired[agent]
            probability = math.prod(chance for _, chance in performed)
            transitions.append(Transition(world.state(), reward, terminated, truncated, info, probability))
        return transitions
