"""What `demand` adds to the rules: requests come into the passengers' slots, and leave them once delivered.

Slots stay in the order of the calls, so the pickup rule boards the oldest request on a cell first. An empty slot is a
passenger who has arrived. Features and experts read observations, which hold the slots and none of the day to come.
"""

from taxi_il.domains.taxi.sim.days import draw_day
from taxi_il.domains.taxi.sim.lookups import count_passengers, count_taxis
from taxi_il.domains.taxi.sim.records import NOBODY, NOT_YET
from taxi_il.domains.taxi.sim.reset import begin_episode, place_taxis
from taxi_il.domains.taxi.sim.rules import advance, has_arrived
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World


@compiled
def _admit(rules: Rules, world: World, used: int) -> None:
    """Fill the slots after the `used` ones. A request that finds none waits unseen until one is free."""
    now = min(world.steps, rules.step_limit - 1)
    while world.num_called < world.num_requests and world.requests[world.num_called].step <= now:
        world.num_called += 1
    for slot in range(used, count_passengers(rules, world)):
        passenger = world.passengers[slot]
        passenger.cell, passenger.destination, passenger.carrier = rules.free_cells[0], rules.free_cells[0], NOBODY
        world.called_at[slot] = world.steps
        if world.num_admitted < world.num_called:
            request = world.requests[world.num_admitted]
            passenger.cell, passenger.destination = request.origin, request.destination
            world.called_at[slot], world.request_in[slot] = request.step, world.num_admitted
            world.num_admitted += 1
    world.num_open = world.num_admitted - world.num_delivered


@compiled
def begin_day(rules: Rules, world: World) -> None:
    """Set everything but the taxis' places and the day's requests."""
    begin_episode(rules, world)
    world.num_called, world.num_admitted, world.num_picked_up, world.num_delivered = 0, 0, 0, 0
    _admit(rules, world, 0)


@compiled
def start_day(rules: Rules, world: World) -> None:
    place_taxis(rules, world)
    draw_day(rules, world)
    begin_day(rules, world)


@compiled
def _note_services(world: World) -> int:
    """Record this step's pickups and deliveries, and close the gaps. Returns how many slots are still used."""
    used = 0
    for slot in range(world.num_open):
        passenger, request = world.passengers[slot], world.requests[world.request_in[slot]]
        if passenger.carrier != NOBODY and request.picked_up == NOT_YET:
            request.picked_up = world.steps - 1
            world.num_picked_up += 1
        if has_arrived(passenger):
            request.delivered = world.steps - 1
            world.num_delivered += 1
        else:
            kept = world.passengers[used]
            kept.cell, kept.destination, kept.carrier = passenger.cell, passenger.destination, passenger.carrier
            world.called_at[used], world.request_in[used] = world.called_at[slot], world.request_in[slot]
            used += 1
    return used


@compiled
def _charge_waiting(rules: Rules, world: World, ends: bool) -> None:
    """The taxis share a cost of 1 for each request that waits. If all die, they pay for the rest of the day at once."""
    cost, payers = world.num_called - world.num_picked_up, 0
    for number in range(world.num_requests if ends else 0):
        if world.requests[number].picked_up == NOT_YET:
            cost += rules.step_limit - max(world.requests[number].step, world.steps)
    for taxi in range(count_taxis(rules, world)):
        payers += world.taxis[taxi].in_episode
    for taxi in range(count_taxis(rules, world)):
        if world.taxis[taxi].in_episode:
            world.taxis[taxi].reward -= cost / payers


@compiled
def advance_day(rules: Rules, world: World, actions: Array) -> Outcome:
    """One step. The clock is observed, so the day's end is the episode's own, and not a cut."""
    outcome = advance(rules, world, actions)[0]
    used = _note_services(world)
    _charge_waiting(rules, world, outcome != Outcome.UNKNOWN)
    _admit(rules, world, used)
    return outcome
