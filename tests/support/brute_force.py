"""Exhaustive search through the simulator itself, against which the exact planners are checked."""

import itertools

import numpy as np
import torch

from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.utils.hardware import CPU

SOLVED, LOST = -1, -2
NEVER = 1e15


def explore(domain, num_starts=6, most_moves=np.inf, counts_steps=True):
    """Every state that the simulator reaches from a few starts: its observation, and where each joint action leads.

    The starts come first. A successor is a state's number, `SOLVED` or `LOST`. Once `most_moves` joint actions have
    been tried, the states beyond count as lost. The task must have no step limit. Without `counts_steps`, its
    `max_steps` must be out of reach.
    """
    tables = domain.tables(CPU)
    joint = torch.tensor(list(itertools.product(range(tables.num_actions), repeat=tables.num_taxis)))
    at_once = min((SPECIALISE_FROM - 1) // len(joint), 64)  # a larger batch would compile anew for each task
    starts, stepper = Simulator(tables, num_starts), Simulator(tables, at_once * len(joint), restarts=False)
    is_timed = np.array([[bool(taxi.max_steps) for taxi in options.taxis] for options in domain.task.variants])
    weights = np.random.default_rng(0).integers(2**63, size=tables.num_taxis * (tables.observation_size + 1))
    numbers, states, successors = {}, [], []

    def identities(batch):
        """A 64-bit hash of each world's observations, and of the step counts if they can kill."""
        worlds = batch.worlds.numpy()
        clocks = counts_steps * is_timed[worlds["variant"]] * worlds["taxis"]["steps"][:, : tables.num_taxis]
        return np.column_stack([batch.latest.obs.flatten(1).numpy(), clocks]) @ weights

    def add(batch, index, identity):
        numbers.setdefault(identity, len(states))
        world = batch.worlds.bytes.numpy().reshape(batch.num_envs, -1)[index]
        states.append((batch.latest.obs.numpy()[index].copy(), world.copy()))

    starts.reset()
    stepper.reset()
    for index, identity in enumerate(identities(starts).tolist()):
        add(starts, index, identity)
    while len(successors) < len(states) and len(successors) * len(joint) < most_moves:
        worlds = np.stack([world for _, world in states[len(successors) : len(successors) + at_once]])
        stepper.worlds.bytes.numpy().reshape(at_once, len(joint), -1)[: len(worlds)] = worlds[:, None]
        stepper.latest.ended.zero_()  # an ended world would wait
        outcomes = stepper.step(joint.repeat(at_once, 1)).outcome.numpy()[: len(worlds) * len(joint)]
        going_on = np.flatnonzero(outcomes == Outcome.UNKNOWN)
        distinct, firsts, which = np.unique(identities(stepper)[going_on], return_index=True, return_inverse=True)
        for identity, index in zip(distinct.tolist(), going_on[firsts], strict=True):
            if identity not in numbers:
                add(stepper, index, identity)
        reached = np.where(outcomes == Outcome.SOLVED, SOLVED, LOST)
        reached[going_on] = np.array([numbers[identity] for identity in distinct.tolist()], int)[which]
        successors.extend(reached.reshape(len(worlds), -1))
    successors = np.array(successors)
    successors[successors >= len(successors)] = LOST
    return torch.from_numpy(np.array([obs for obs, _ in states[: len(successors)]])), successors


def steps_by_action(successors, chances=None):
    """Value iteration, from above so that a state with no sure way to finish stays near `NEVER`.

    `chances` is [chosen action, performed action], or one such table for each state.
    """
    steps = np.full(len(successors), NEVER)
    while True:
        totals = _one_step_back(successors, chances, steps, NEVER)
        previous, steps = steps, totals.min(1).clip(max=NEVER)
        if np.allclose(previous, steps, rtol=1e-12, atol=0):
            return np.where(totals > 1e6, np.inf, totals)


def steps_within(limit, successors, chances):
    """The fewest expected steps of an episode that is cut short after `limit`, for a taxi that counts its steps."""
    steps = np.zeros(len(successors))
    for left in range(limit):
        steps = _one_step_back(successors, chances, steps, left).min(1)
    return steps


def _one_step_back(successors, chances, steps, when_lost):
    after = np.append(steps, [when_lost, 0])[successors]
    return 1 + (after if chances is None else (chances @ after[..., None])[..., 0])
