"""POGEMA's rules with `soft` collisions, for the CPU and CUDA. A step takes time in proportion to the fleet."""

import numpy as np

from taxi_il.domains.mapf.floors import RADIUS
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World
from taxi_il.sim.stepping import Result
from taxi_il.sim.streams import draw_below, draw_bits

WAIT, UP, DOWN, LEFT, RIGHT = range(5)
FREE, WALL, ROBOT = range(3)
"""In a view. In `world.floor` a robot is `ROBOT` plus its number."""
NO_GOAL = 0
"""That cell is in the rim."""
ROW, COL, GOAL_ROW, GOAL_COL, AGE, STEP, MAP, CHECKSUM, VIEW = range(9)
"""The entries of an observation."""
SIDE, MOST = 2 * RADIUS + 1, 2**15 - 1


@compiled
def _draw_goal(rules: Rules, world: World, robot: Record) -> int:
    """Any goal cell in its reach."""
    first, count = rules.first_goal[world.map, robot.cell], rules.goals_in_reach[world.map, robot.cell]
    return rules.goal_cells[world.map, first + draw_below(robot, count)]


@compiled
def _give_next_goal(rules: Rules, world: World, robot: Record) -> None:
    if robot.next_goal != NO_GOAL:
        robot.goal, robot.next_goal = robot.next_goal, NO_GOAL
        return
    count = rules.goals_in_reach[world.map, robot.cell]
    robot.goal = _draw_goal(rules, world, robot) if count else robot.cell
    while count > 1 and robot.goal == robot.cell:
        robot.goal = _draw_goal(rules, world, robot)
    # With no other goal to go to, it would score at every step.
    robot.is_retired = robot.goal == robot.cell


@compiled
def _place(rules: Rules, world: World, robot: Record) -> None:
    """One-shot goals are distinct, so a region takes no more robots than it has goal cells."""
    while True:
        robot.cell = rules.start_cells[world.map, draw_below(robot, rules.num_starts[world.map])]
        region = rules.first_goal[world.map, robot.cell]
        goals_left = rules.goals_in_reach[world.map, robot.cell] - world.goals_taken[region]
        if world.floor[robot.cell] == FREE and goals_left:
            break
    robot.next_goal = NO_GOAL
    if rules.is_lifelong:
        _give_next_goal(rules, world, robot)
        return
    robot.goal = _draw_goal(rules, world, robot)
    while world.claims[robot.goal] or (robot.goal == robot.cell and goals_left > 1):
        robot.goal = _draw_goal(rules, world, robot)
    world.claims[robot.goal] = 1
    world.goals_taken[region] += 1


@compiled
def start(rules: Rules, world: World) -> None:
    if not world.keeps_map:
        world.map = draw_below(world, rules.training_maps)
    world.goals_reached = world.longest_trip = 0
    for cell in range(rules.num_cells):
        world.floor[cell], world.claims[cell], world.goals_taken[cell] = rules.blocked[world.map, cell], 0, 0
    for number in range(rules.num_players):
        robot = world.robots[number]
        robot.key_low, robot.key_high, robot.draws = draw_bits(world), draw_bits(world), 0
        if rules.has_given_start and not world.is_arranged:
            robot.cell, robot.goal, robot.next_goal = rules.given[number, 0], rules.given[number, 1], NO_GOAL
        elif not world.is_arranged:
            _place(rules, world, robot)
        robot.origin, robot.age, robot.cost, world.floor[robot.cell] = robot.cell, 0, 1, ROBOT + number
        walls, at = rules.blocked[world.map], robot.cell  # walled in, it can have no goal but its own cell
        robot.is_retired = walls[at - 1] + walls[at + 1] + walls[at - rules.width] + walls[at + rules.width] == 4


@compiled
def _hold(world: World, number: int) -> None:
    """Make a robot wait. It keeps its cell, so whoever had won that must wait too, and so on."""
    while True:
        robot = world.robots[number]
        rival = world.claims[robot.cell]
        robot.target, world.claims[robot.cell] = robot.cell, number
        if rival == number or world.robots[rival].target != robot.cell:  # an old claim, from an earlier step
            return
        number = rival


@compiled
def _move(rules: Rules, world: World, actions: Array) -> None:
    robots, count = world.robots, rules.num_players
    for number in range(count):
        action, robot = actions[number], robots[number]
        step = (int(action == DOWN) - int(action == UP)) * rules.width + int(action == RIGHT) - int(action == LEFT)
        robot.target = robot.cell if world.floor[robot.cell + step] == WALL else robot.cell + step
    for number in range(count):
        robot = robots[number]
        ahead = world.floor[robot.target] - ROBOT
        if ahead >= 0 and robots[ahead].target == robot.cell:
            robots[ahead].target, robot.target = robots[ahead].cell, robot.cell
    for number in range(count - 1, -1, -1):  # downwards, so that the lowest number has the last word
        world.claims[robots[number].target] = number
    for number in range(count):
        robot = robots[number]
        if robot.target == robot.cell or world.claims[robot.target] != number:
            _hold(world, number)
        world.floor[robot.cell] = FREE
    for number in range(count):
        robot = robots[number]
        robot.cell, world.floor[robot.target] = robot.target, ROBOT + number


@compiled
def advance(rules: Rules, world: World, actions: Array, out: Result) -> bool:
    _move(rules, world, actions)
    is_solved = not rules.is_lifelong
    for number in range(rules.num_players):
        robot = world.robots[number]
        world.longest_trip = max(world.longest_trip, robot.age + 1)
        if robot.cell != robot.goal and not robot.is_retired:
            robot.age, is_solved = robot.age + 1, False
            if world.steps < rules.step_limit:  # POGEMA does not charge for leaving a goal at the very last step
                robot.cost = world.steps + 1
            continue
        robot.age = 0
        if rules.is_lifelong and not robot.is_retired:
            out.reward[number] = 1
            world.goals_reached += 1
            _give_next_goal(rules, world, robot)
    for number in range(rules.num_players if is_solved else 0):
        out.reward[number] = 1
    return is_solved


@compiled
def observe(rules: Rules, world: World, number: int, row: Array) -> None:
    robot, width = world.robots[number], rules.width
    row[ROW], row[COL] = robot.cell // width - RADIUS, robot.cell % width - RADIUS
    row[GOAL_ROW], row[GOAL_COL] = robot.goal // width - RADIUS, robot.goal % width - RADIUS
    row[AGE], row[STEP] = min(robot.age, MOST), world.steps & MOST
    row[MAP], row[CHECKSUM] = world.map, rules.checksums[world.map]
    corner = robot.cell - RADIUS * width - RADIUS
    for down in range(SIDE):
        for right in range(SIDE):  # unsigned, which spares each access the check for an index from the end
            row[VIEW + down * SIDE + right] = world.floor[np.uint64(corner + down * width + right)]
    for entry in range(VIEW, VIEW + SIDE * SIDE):  # in a loop of its own, this takes many entries at once
        row[entry] = min(row[entry], np.int16(ROBOT))
