"""A lower bound on a fleet's steps, and the tasks for which it holds."""

import math
from typing import Any

import torch
from torch import Tensor

from experts.expert import NoOptimum
from experts.taxi.assignment import assign_routes
from experts.taxi.exact_routes import MAX_EXACT_PASSENGERS
from experts.taxi.expert import taxi_domain_of
from experts.taxi.routes import NEVER
from taxi_il.domains.taxi.world.observations import can_die
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.sim.records import Records
from taxi_il.utils.hardware import CPU

DELIVERS_BY_DYING = "with passenger_fumble, a taxi can save steps by dying, which lets out all its riders at once"
HAS_DEMAND = "with demand, the best play depends on requests that are yet to come"


class LowerBound:
    """The exact optimum if taxis could pass through each other. No episode is solved in fewer steps.

    It also leaves out fuel, engines, `max_steps` and orders, which only forbid plans, and stochastic actions, since
    whatever chance does, a taxi could have chosen. `env` is as for `OptimalAgent`.
    """

    def __init__(self, env: Any) -> None:
        domain = taxi_domain_of(env)
        for options in domain.task.variants:
            if reason := why_no_bound(options):
                raise NoOptimum(f"no lower bound for {domain.name}: {reason}")
        self._tables, self.affordable_starts = domain.tables(CPU), affordable_starts(domain.task)

    def steps(self, obs: Tensor) -> Tensor:
        """[envs], on the CPU. Infinity where not even such taxis could finish within the step limit."""
        steps = finishing_steps(assign_routes(self._tables, obs, relaxed=True))
        return steps.masked_fill(steps > (self._tables.variants[0].step_limit or math.inf), torch.inf)


def affordable_starts(task: Task) -> float:
    """About as many starts as can be shared out in a minute. Long routes cost most, so few taxis are the slow case."""
    excess = max(0 if own.pickup_only else own.num_passengers - 4 - 2 * own.num_taxis for own in task.variants)
    return 10_000 // 3**excess if excess > 0 else math.inf


def finishing_steps(routes: Records) -> Tensor:
    """An episode that starts solved still takes a step to end."""
    steps = torch.from_numpy(routes.numpy()["steps"].max(-1)).double().clamp(min=1)
    return steps.masked_fill(steps >= NEVER, torch.inf)


def why_no_bound(options: Options) -> str | None:
    """Why routes that carry each passenger in one ride might not be the quickest, or would take too long to find."""
    if options.demand:
        return HAS_DEMAND
    if not options.pickup_only:
        seats = options.taxis[0].max_capacity or options.num_passengers
        if not options.no_intermediate_dropoff and (options.num_taxis > 1 or seats < options.num_passengers):
            return (
                "an intermediate drop-off can save steps, as a hand-over or to free a seat; set no_intermediate_dropoff"
            )
        if any(taxi.passenger_fumble and can_die(taxi) for taxi in options.taxis):
            return DELIVERS_BY_DYING
    if options.num_passengers > MAX_EXACT_PASSENGERS:
        return f"it is too large: the limit is {MAX_EXACT_PASSENGERS} passengers"
    return None
