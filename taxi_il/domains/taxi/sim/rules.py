"""One step of one world. The simulator, the environments and the CUDA kernels all run this source."""

from taxi_il.domains.taxi.sim.lookups import cell_at, count_passengers, count_taxis, taxi_rules
from taxi_il.domains.taxi.sim.records import NOBODY, UNLIMITED, Kind
from taxi_il.domains.taxi.world.events import Event, Outcome
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World
from taxi_il.sim.streams import draw_fraction


@compiled
def has_arrived(passenger: Record) -> bool:
    return (passenger.carrier == NOBODY) & (passenger.cell == passenger.destination)


@compiled
def is_waiting(passenger: Record) -> bool:
    return (passenger.carrier == NOBODY) & (passenger.cell != passenger.destination)


@compiled
def jobs_left(rules: Rules, world: World) -> int:
    """How many passengers the objective still needs."""
    count = 0
    for index in range(count_passengers(rules, world)):
        passenger = world.passengers[index]
        count += passenger.carrier == NOBODY if rules.pickup_only else not has_arrived(passenger)
    return count


@compiled
def ahead_for_pickup(rules: Rules, world: World, passenger: int) -> int:
    """How many passengers must be picked up before this one."""
    count = 0
    if rules.ranks[passenger].pickup > 1:
        for other in range(count_passengers(rules, world)):
            count += 0 < rules.ranks[other].pickup < rules.ranks[passenger].pickup and is_waiting(
                world.passengers[other]
            )
    return count


@compiled
def ahead_for_dropoff(rules: Rules, world: World, passenger: int) -> int:
    """How many passengers must arrive before this one."""
    count = 0
    if rules.ranks[passenger].dropoff > 1:
        for other in range(count_passengers(rules, world)):
            is_ahead = 0 < rules.ranks[other].dropoff < rules.ranks[passenger].dropoff
            count += is_ahead and not has_arrived(world.passengers[other])
    return count


@compiled
def next_to_board(rules: Rules, world: World, cell: int, named: int) -> int:
    """Whom a pickup on `cell` takes, given room."""
    for index in range(count_passengers(rules, world)):
        passenger = world.passengers[index]
        is_here = (passenger.cell == cell) & is_waiting(passenger)
        if is_here and (named == NOBODY or named == index) and ahead_for_pickup(rules, world, index) == 0:
            return index
    return NOBODY


@compiled
def next_to_arrive(rules: Rules, world: World, taxi: int, cell: int, named: int) -> int:
    """Whom a drop-off on `cell` delivers."""
    for index in range(count_passengers(rules, world)):
        rider = world.passengers[index]
        is_home = (rider.carrier == taxi) & (rider.destination == cell)
        if is_home and (named == NOBODY or named == index) and ahead_for_dropoff(rules, world, index) == 0:
            return index
    return NOBODY


@compiled
def _on_own_station(rules: Rules, world: World, taxi: int) -> bool:
    return cell_at(rules, world.taxis[taxi].cell).station_kind == taxi_rules(rules, taxi).station_kind


@compiled
def _is_stuck(rules: Rules, world: World, taxi: int) -> bool:
    if world.taxis[taxi].fuel > 0:
        return False
    return not (taxi_rules(rules, taxi).can_refuel_on_empty and _on_own_station(rules, world, taxi))


@compiled
def is_dead(rules: Rules, world: World, taxi: int) -> bool:
    own = world.taxis[taxi]
    return own.collided or own.steps >= taxi_rules(rules, taxi).max_steps or _is_stuck(rules, world, taxi)


@compiled
def _happen(rules: Rules, world: World, taxi: int, event: Event) -> None:
    """An event counts once in a step."""
    own = world.taxis[taxi]
    own.reward += (1 - (own.events >> event.value & 1)) * taxi_rules(rules, taxi).rewards[event.value]
    own.events |= 1 << event.value


@compiled
def _move(rules: Rules, world: World, taxi: int, direction: int) -> Event:
    """Returns what went wrong, or `MOVE`."""
    own = world.taxis[taxi]
    target = cell_at(rules, own.cell).neighbours[direction]
    if not own.engine_on:
        return Event.USE_ENGINE_WHILE_OFF
    if own.fuel == 0:
        return Event.USE_ENGINE_WHILE_NO_FUEL
    is_blocked, own.cell = target == own.cell, target
    return Event.HIT_OBSTACLE if is_blocked else Event.MOVE


@compiled
def _pick_up(rules: Rules, world: World, taxi: int, named: int) -> Event:
    own = world.taxis[taxi]
    boarding = next_to_board(rules, world, own.cell, named)
    if boarding == NOBODY or own.load >= taxi_rules(rules, taxi).max_capacity:
        return Event.BAD_PICKUP
    world.passengers[boarding].carrier, world.boarded[taxi] = taxi, boarding
    own.load += 1
    return Event.PICKUP


@compiled
def _drop_off(rules: Rules, world: World, taxi: int, named: int) -> Event:
    own = world.taxis[taxi]
    world.had_rider[taxi] = own.load > 0
    if own.load == 0:
        return Event.BAD_DROPOFF
    arriving = next_to_arrive(rules, world, taxi, own.cell, named)
    if arriving != NOBODY:
        world.passengers[arriving].carrier = NOBODY
        own.load -= 1
        return Event.FINAL_DROPOFF
    first_rider = NOBODY
    for index in range(count_passengers(rules, world)):
        rider = world.passengers[index]
        if rider.carrier == taxi and (named == NOBODY or named == index):
            if rider.destination == own.cell:  # and yet held back, so by the drop-off order
                return Event.BAD_DROPOFF
            if first_rider == NOBODY:
                first_rider = index
    if first_rider == NOBODY or rules.no_intermediate_dropoff:
        return Event.BAD_DROPOFF
    world.passengers[first_rider].carrier = NOBODY
    own.load -= 1
    if rules.intermediate_dropoff_reward_by_distance:
        # The event's own reward is zero in the tables of such a world.
        here, there = cell_at(rules, own.cell), cell_at(rules, world.passengers[first_rider].destination)
        own.reward -= abs(here.row - there.row) + abs(here.col - there.col)
    return Event.INTERMEDIATE_DROPOFF


@compiled
def _switch_engine(own: Record, on: bool) -> Event:
    if on and own.engine_on:
        return Event.ENGINE_ALREADY_ON
    if on and own.fuel == 0:
        return Event.USE_ENGINE_WHILE_NO_FUEL
    if not on and not own.engine_on:
        return Event.USE_ENGINE_WHILE_OFF
    own.engine_on = on
    return Event.TURN_ENGINE_ON if on else Event.TURN_ENGINE_OFF


@compiled
def _refuel(rules: Rules, world: World, taxi: int) -> Event:
    if _on_own_station(rules, world, taxi):
        world.refuelled[taxi] = taxi_rules(rules, taxi).max_fuel - world.taxis[taxi].fuel
        world.taxis[taxi].fuel = taxi_rules(rules, taxi).max_fuel
        return Event.REFUEL
    return Event.BAD_FUEL if cell_at(rules, world.taxis[taxi].cell).station_kind != 0 else Event.BAD_REFUEL


@compiled
def _redraw(rules: Rules, world: World, taxi: int, chosen: int) -> int:
    left = draw_fraction(world)
    performed = chosen
    for action in range(taxi_rules(rules, taxi).num_actions):
        chance = rules.chances[taxi, chosen, action]
        if chance > 0 and left >= 0:
            performed = action
            left -= chance
    return performed


@compiled
def _act(rules: Rules, world: World, taxi: int, chosen: int) -> None:
    own, own_rules = world.taxis[taxi], taxi_rules(rules, taxi)
    own.steps += 1
    own.performed = _redraw(rules, world, taxi, chosen) if own_rules.is_stochastic else chosen
    action = rules.actions[taxi, own.performed]
    _happen(rules, world, taxi, Event.STEP)
    if action.kind == Kind.MOVE.value:
        _happen(rules, world, taxi, Event.MOVE)
        event = _move(rules, world, taxi, own.performed)
    elif action.kind == Kind.PICKUP.value:
        event = _pick_up(rules, world, taxi, action.passenger)
    elif action.kind == Kind.DROPOFF.value:
        event = _drop_off(rules, world, taxi, action.passenger)
    elif action.kind == Kind.REFUEL.value:
        event = _refuel(rules, world, taxi)
    elif action.kind == Kind.ENGINE_ON.value or action.kind == Kind.ENGINE_OFF.value:
        event = _switch_engine(own, action.kind == Kind.ENGINE_ON.value)
    else:
        event = Event.STANDBY_ENGINE_ON if own.engine_on else Event.STANDBY_ENGINE_OFF
    _happen(rules, world, taxi, event)
    if own_rules.max_fuel != UNLIMITED:
        if own.engine_on and own.fuel > 0 and event != Event.REFUEL:
            own.fuel -= 1
        if own.fuel == 0 and own_rules.engine_off_on_empty_tank:
            own.engine_on = False


@compiled
def is_obstacle(rules: Rules, world: World, taxi: int) -> bool:
    return taxi_rules(rules, taxi).can_collide and not (rules.clear_dead_taxis and world.taxis[taxi].dead)


@compiled
def _slot(world: World, cell: int) -> int:
    return cell & (len(world.first_on) - 1)


@compiled
def mark_occupancy(rules: Rules, world: World) -> None:
    for slot in range(len(world.first_on)):
        world.first_on[slot] = NOBODY
    for taxi in range(count_taxis(rules, world)):
        if is_obstacle(rules, world, taxi):
            slot = _slot(world, world.taxis[taxi].cell)
            world.next_on[taxi], world.first_on[slot] = world.first_on[slot], taxi


@compiled
def have_met(own: Record, other: Record) -> bool:
    """Whether two taxis share a cell, or have just swapped cells."""
    swapped = (own.cell == other.previous_cell) & (other.cell == own.previous_cell)
    return (own.cell == other.cell) | swapped


@compiled
def has_crashed(rules: Rules, world: World, taxi: int) -> bool:
    """After `mark_occupancy`: whether the taxi has met one that it can hit."""
    if not is_obstacle(rules, world, taxi):
        return False
    own = world.taxis[taxi]
    for cell in (own.cell, own.previous_cell):
        index = world.first_on[_slot(world, cell)]
        while index != NOBODY:
            if (index != taxi) & have_met(own, world.taxis[index]):
                return True
            index = world.next_on[index]
    return False


@compiled
def carry_riders(rules: Rules, world: World) -> None:
    for index in range(count_passengers(rules, world)):
        rider = world.passengers[index]
        if rider.carrier != NOBODY:
            rider.cell = world.taxis[rider.carrier].cell


@compiled
def _let_riders_out(rules: Rules, world: World, taxi: int) -> None:
    for index in range(count_passengers(rules, world)):
        if world.passengers[index].carrier == taxi:
            world.passengers[index].carrier = NOBODY
    world.taxis[taxi].load = 0


@compiled
def _cause_of_failure(rules: Rules, world: World) -> Outcome:
    cause = Outcome.OUT_OF_TIME
    for taxi in range(count_taxis(rules, world)):
        if world.taxis[taxi].collided:
            return Outcome.COLLISION
        if _is_stuck(rules, world, taxi):
            cause = Outcome.OUT_OF_FUEL
    return cause


@compiled
def advance(rules: Rules, world: World, actions: Array) -> tuple[Outcome, bool]:
    """Play one step. Returns how the episode ended (`UNKNOWN` if it goes on), and whether the step limit cut it."""
    riders = 0
    for taxi in range(count_taxis(rules, world)):
        own = world.taxis[taxi]
        own.events, own.reward, own.previous_cell = 0, 0.0, own.cell
        riders += own.load
        if not own.dead:
            # A kernel cannot raise, so an action out of range must at least stay inside the tables.
            _act(rules, world, taxi, min(max(actions[taxi], 0), taxi_rules(rules, taxi).num_actions - 1))
            own.dead = is_dead(rules, world, taxi)
        elif own.in_episode:
            _happen(rules, world, taxi, Event.DEAD)
    if riders:
        carry_riders(rules, world)

    if rules.has_collisions:
        mark_occupancy(rules, world)
        for taxi in range(count_taxis(rules, world)):
            if not world.taxis[taxi].collided and has_crashed(rules, world, taxi):
                world.taxis[taxi].collided = True
                _happen(rules, world, taxi, Event.COLLISION)

    solved = not rules.has_demand and jobs_left(rules, world) == 0
    all_dead, fumbled = True, False
    for taxi in range(count_taxis(rules, world)):
        own = world.taxis[taxi]
        own.dead = own.dead or own.collided
        all_dead = all_dead and own.dead
        if own.in_episode and solved:
            _happen(rules, world, taxi, Event.OBJECTIVE)
        elif own.in_episode and own.dead:
            if _is_stuck(rules, world, taxi):
                _happen(rules, world, taxi, Event.STUCK_WITHOUT_FUEL)
            if own.steps >= taxi_rules(rules, taxi).max_steps:
                _happen(rules, world, taxi, Event.OUT_OF_TIME)
        if own.dead and own.load > 0 and taxi_rules(rules, taxi).passenger_fumble:
            _let_riders_out(rules, world, taxi)
            fumbled = True

    if jobs_left(rules, world) == 0 if fumbled and not rules.has_demand else solved:
        return Outcome.SOLVED, False
    if all_dead or world.steps >= rules.step_limit:
        return _cause_of_failure(rules, world), not all_dead
    return Outcome.UNKNOWN, False
