"""Exhaustive search through the simulator itself, against which the exact planners are checked."""

import itertools

import numpy as np
import torch

from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.utils.hardware import CPU

NEVER = 1e9


def explore(domain, num_starts=6):
    """Every state that the simulator reaches from a few starts: its observation, and where each joint action leads.

    Successor -1 is a solved episode, and -2 a lost one.
    """
    tables = domain.tables(CPU)
    joint = torch.tensor(list(itertools.product(range(tables.num_actions), repeat=tables.num_taxis)))
    starts, stepper = Simulator(tables, num_starts), Simulator(tables, len(joint), restarts=False)
    numbers, states, successors = {}, [], []

    def number(batch, index):
        obs = batch.latest.obs.numpy()[index]
        if obs.tobytes() not in numbers:
            numbers[obs.tobytes()] = len(states)
            states.append((obs.copy(), batch.worlds.numpy()[index : index + 1].copy()))
        return numbers[obs.tobytes()]

    starts.reset()
    stepper.reset()
    for index in range(starts.num_envs):
        number(starts, index)
    for _, world in states:  # grows as it is read
        stepper.worlds.numpy()[:] = world
        stepper.latest.ended.zero_()  # an ended world would wait
        outcomes = stepper.step(joint).outcome.tolist()
        successors.append(
            [number(stepper, i) if not end else -1 if end == Outcome.SOLVED else -2 for i, end in enumerate(outcomes)]
        )
    return torch.from_numpy(np.array([obs for obs, _ in states])), np.array(successors)


def steps_by_action(successors, chances):
    """Value iteration, from above so that a state with no way to finish stays at `NEVER` or more."""
    steps = np.full(len(successors), NEVER)
    while True:
        totals = 1 + np.append(steps, [NEVER, 0])[successors] @ chances.T
        previous, steps = steps, totals.min(1).clip(max=NEVER)
        if np.abs(previous - steps).max() < 1e-10:
            return np.where(totals > NEVER / 2, np.inf, totals)
