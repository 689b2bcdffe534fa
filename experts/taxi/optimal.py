"""The exact optimum, and the tasks for which it is exact."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experts.expert import NoOptimum
from experts.taxi.assignment import assign_routes
from experts.taxi.bound import DELIVERS_BY_DYING, HAS_DEMAND, affordable_starts, finishing_steps, why_no_bound
from experts.taxi.driving import drive_routes
from experts.taxi.expert import TaxiExpert, taxi_domain_of
from experts.taxi.one_taxi import Solved, rate_actions, rate_regrets, solve, table_shape
from experts.taxi.two_taxis import search
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE
from taxi_il.domains.taxi.sim.rules import has_arrived
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.world.events import default_rewards
from taxi_il.domains.taxi.world.observations import can_die
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.utils.hardware import CPU

MAX_TABLE_ENTRIES = 2_000_000
MAX_PASSENGERS_FOR_TWO_TAXIS = 8
_CACHE_ENTRIES = 2**24
_TRIAL_EPISODES = 256
_TRIAL_SHARE = 0.75
"""Of the steps allowed, how many a trial episode may take. The rest is a margin for worse luck than the trial had."""
_SHARED_CELL = "on a shared cell a taxi cannot choose who boards; set specify_passenger_pickup for every taxi"


class OptimalAgent(TaxiExpert):
    """Finishes in the fewest steps, or the fewest expected steps under stochastic actions. Plans on the CPU.

    `env` is one of our environments, one of multi-taxi's, or a task's name or file. `device` changes nothing.
    """

    def __init__(self, env: Any, device: str | torch.device = "cpu") -> None:
        domain = taxi_domain_of(env)
        is_fleet = domain.task.options.num_taxis > 1
        suits_joint_search = not any(_why_unsupported_for_two(options) for options in domain.task.variants)
        for options in domain.task.variants:
            if reason := _why_unsupported(options, suits_joint_search):
                raise NoOptimum(f"no exact optimum for {domain.name}: {reason}")
        self.codec, self._tables = domain.codec, domain.tables(CPU)
        self._steps_allowed = torch.tensor([_steps_allowed(options) for options in domain.task.variants])
        self._is_stochastic = torch.tensor([options.is_stochastic for options in domain.task.variants])
        self._shares_out = is_fleet and not suits_joint_search
        if self._shares_out:
            self.affordable_starts = affordable_starts(domain.task)
        if not is_fleet:
            statuses, places, levels = np.max([table_shape(options) for options in domain.task.variants], axis=0)
            slots = min(max(_CACHE_ENTRIES // (statuses * places * levels), 1), 2**15)
            self._costs = torch.empty(slots, statuses, places, levels, dtype=torch.float64)
            self._stops = torch.empty(slots, statuses, places, dtype=torch.int16)
            self._slots: dict[bytes, int] = {}
        if self._chance_may_run_out_the_time():
            raise NoOptimum(
                f"no exact optimum for {domain.name}: under stochastic_actions, bad luck can use up the steps "
                "allowed; raise step_limit, and max_steps if it is set"
            )

    def best_actions(self, obs: Tensor) -> Tensor:
        """From a state that cannot be finished, no action is better than another."""
        return self._plan(obs)[0].to(obs.device)

    def regrets(self, obs: Tensor) -> Tensor | None:
        """For one taxi: the steps lost by taking an action and keeping on to the best stop that it leads towards.

        One wrong move that is taken back costs two steps, however bad its stop, which would say no more than
        `best_actions`. Under stochastic actions no way is kept to, and a regret is the expected loss of that one step,
        with a drop-off on the way counted as a wasted step.
        """
        tables, rows = self._tables, obs.cpu()
        if tables.num_taxis > 1:
            return None
        regrets = torch.full((len(rows), 1, tables.num_actions), torch.inf)
        best, steps = torch.zeros_like(regrets, dtype=torch.bool), torch.zeros(len(rows), dtype=torch.float64)
        self._rate(rate_regrets, rows, best, steps, regrets)
        return regrets.to(obs.device)

    def optimal_steps(self, obs: Tensor) -> Tensor:
        """[envs]: the steps that an episode needs from this start, or infinity if it cannot be solved in time."""
        steps, variants = self._plan(obs)[1], self._jobs(obs.cpu())[:, 0]
        return steps.masked_fill((steps > self._steps_allowed[variants]) & ~self._is_stochastic[variants], torch.inf)

    def _chance_may_run_out_the_time(self) -> bool:
        """The expected steps take no account of a limit, so they hold only if episodes stay well clear of it.

        The trial plays no more episodes than have room for their tables in the cache.
        """
        if not self._steps_allowed[self._is_stochastic].isfinite().any():
            return False
        episodes = min(max(len(self._costs) // 2, 1), _TRIAL_EPISODES)
        batch = Simulator(self._tables, episodes, restarts=False)
        obs = batch.reset()
        variants, steps = self._jobs(obs)[:, 0], 0
        allowed = _TRIAL_SHARE * self._steps_allowed[variants]
        at_risk = self._is_stochastic[variants] & allowed.isfinite() & self._plan(obs)[1].isfinite()
        while at_risk.any():
            steps += 1
            if (steps > allowed[at_risk]).any():
                return True
            at_risk &= ~batch.step(self.act(batch.latest.obs)).ended
        return False

    def _plan(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        tables, obs = self._tables, obs.cpu()
        if self._shares_out:
            self._refuse_shared_cells(obs)
            routes = assign_routes(tables, obs, relaxed=True)
            return drive_routes(tables, obs, routes), finishing_steps(routes)
        best = torch.zeros(*obs.shape[:2], tables.num_actions, dtype=torch.bool)
        steps = torch.zeros(len(obs), dtype=torch.float64)
        if tables.num_taxis == 2:
            tables.run(search, obs, tables.atlas, best, steps)
        else:
            self._rate(rate_actions, obs, best, steps)
        return best, steps

    def _rate(self, kernel: Kernel, obs: Tensor, *outputs: Tensor) -> None:
        """Run a kernel that reads one taxi's tables, on as many worlds at a time as there is room for tables."""
        tables = self._tables
        for first in range(0, len(obs), len(self._costs)):
            part = slice(first, first + len(self._costs))
            solved = Solved(self._costs, self._stops, self._solved_slots(obs[part]))
            tables.run(kernel, obs[part], tables.atlas, solved, tuple(output[part] for output in outputs))

    def _jobs(self, obs: Tensor) -> np.ndarray:
        """[envs, entries]: the variant, then where each passenger waits and is going."""
        jobs = torch.full((len(obs), 1 + 2 * self._tables.num_passengers), NOWHERE, dtype=torch.int32)
        self._tables.run(describe_jobs, obs, jobs)
        return jobs.numpy()

    def _refuse_shared_cells(self, obs: Tensor) -> None:
        """A given start may put passengers together, even where the task's own resets never do."""
        jobs = self._jobs(obs)
        cells = np.sort(jobs[:, 1::2])
        shared = ((cells[:, 1:] == cells[:, :-1]) & (cells[:, 1:] != NOWHERE)).any(-1)
        if not all(_can_share_cells(self._tables.variants[variant]) for variant in jobs[shared, 0]):
            raise NoOptimum(f"no exact optimum for this start: {_SHARED_CELL}")

    def _solved_slots(self, obs: Tensor) -> Tensor:
        """Where each world's table is kept. A table holds until a passenger is served, wherever the taxi drives."""
        tables = self._tables
        keys = [row.tobytes() for row in self._jobs(obs)]
        unsolved = {key: row for row, key in enumerate(keys) if key not in self._slots}
        if len(self._slots) + len(unsolved) > len(self._costs):
            self._slots = {}
            unsolved = {key: row for row, key in enumerate(keys)}
        fresh = slice(len(self._slots), len(self._slots) + len(unsolved))
        if unsolved:
            rows, settled = obs[list(unsolved.values())], torch.ones(len(unsolved), dtype=torch.bool)
            tables.run(solve, rows, tables.atlas, self._costs[fresh], self._stops[fresh], settled)
            if not settled.all():
                raise NoOptimum("no exact optimum: under these stochastic_actions a needed action is too unlikely")
            self._slots.update(zip(unsolved, range(fresh.start, fresh.stop), strict=True))
        return torch.tensor([self._slots[key] for key in keys])


@observing_kernel
@compiled
def describe_jobs(index: int, rules: Rules, world: World, jobs: Array) -> None:
    jobs[index, 0] = world.variant
    for number in range(rules.num_passengers):
        passenger = world.passengers[number]
        is_done = has_arrived(passenger)
        jobs[index, 1 + 2 * number] = passenger.cell if passenger.carrier == NOBODY and not is_done else NOWHERE
        jobs[index, 2 + 2 * number] = NOWHERE if is_done else passenger.destination


def _steps_allowed(options: Options) -> float:
    """A taxi that dies on its last pickup has solved the task, unless it fumbles its riders."""
    taxi = options.taxis[0]
    return float(min(options.step_limit or math.inf, (taxi.max_steps or math.inf) - taxi.passenger_fumble))


def _why_unsupported(options: Options, suits_joint_search: bool) -> str | None:
    """Why the planner cannot promise the optimum, if it cannot."""
    if options.demand:
        return HAS_DEMAND
    if any(options.rewards(taxi) != default_rewards(options.pickup_only) for taxi in range(options.num_taxis)):
        return "with a custom reward_table, the shortest episode need not be the best"
    if options.num_taxis == 1:
        return _why_unsupported_for_one(options)
    return None if suits_joint_search else _why_unsupported_for_fleet(options)


def _why_unsupported_for_one(options: Options) -> str | None:
    taxi = options.taxis[0]
    drops_anywhere = not (options.pickup_only or options.no_intermediate_dropoff)
    if drops_anywhere and taxi.max_capacity and taxi.max_capacity < options.num_passengers:
        return "under max_capacity an intermediate drop-off can save steps; set no_intermediate_dropoff"
    if taxi.passenger_fumble and can_die(taxi) and not options.pickup_only:
        return DELIVERS_BY_DYING
    if taxi.max_fuel and taxi.has_engine_control:
        return "with max_fuel and has_engine_control, idling can save fuel"
    if options.is_stochastic and (taxi.max_fuel or taxi.has_engine_control):
        return "stochastic_actions cannot be combined with max_fuel or has_engine_control"
    redrawn = [name for chosen, chances in taxi.stochastic_actions.items() for name in (chosen, *chances)]
    if drops_anywhere and any(name.startswith("dropoff") for name in redrawn):
        return "stochastic_actions could drop a rider on the way; set no_intermediate_dropoff"
    if (entries := math.prod(table_shape(options))) > MAX_TABLE_ENTRIES:
        return f"it is too large: its table has {entries:.2g} entries, and the limit is {MAX_TABLE_ENTRIES:,}"
    return None


def _has_limits_or_chance(options: Options) -> bool:
    limited = any(taxi.max_fuel or taxi.max_steps or taxi.has_engine_control for taxi in options.taxis)
    return limited or options.is_stochastic


def _can_share_cells(options: Options) -> bool:
    """Whether a fleet's routes hold with several passengers on a cell: taxis name them, or any of them will do."""
    named = [taxi.specify_passenger_pickup for taxi in options.taxis]
    return all(named) or (options.pickup_only and not any(named))


def _why_unsupported_for_fleet(options: Options) -> str | None:
    """The optimum is the lower bound, where the bound leaves nothing out."""
    if any(taxi.can_collide for taxi in options.taxis):
        return (
            _why_unsupported_for_two(options) or "where taxis can collide, every variant must be a pickup task for two"
        )
    if options.pickup_order or options.dropoff_order or _has_limits_or_chance(options):
        return "for a fleet it needs a task without orders, fuel, engines, max_steps or stochastic actions"
    if not (options.distinct_passenger_initial_pickups or _can_share_cells(options)):
        return _SHARED_CELL
    return why_no_bound(options)


def _why_unsupported_for_two(options: Options) -> str | None:
    if options.num_taxis != 2:
        return f"where taxis can collide it plans for two, not {options.num_taxis}"
    if not options.pickup_only or options.pickup_order or _has_limits_or_chance(options):
        return "with collisions it needs pickup_only, without orders, fuel, engines, max_steps or stochastic actions"
    if options.num_passengers > MAX_PASSENGERS_FOR_TWO_TAXIS:
        return f"it is too large: with collisions the limit is {MAX_PASSENGERS_FOR_TWO_TAXIS} passengers"
    return None
