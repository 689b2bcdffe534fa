"""The expert for fleets: it shares out and orders the passengers, and then resolves the traffic."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from experts.taxi.assignment import assign_routes
from experts.taxi.bfs import BfsAgent
from experts.taxi.driving import drive_routes
from experts.taxi.expert import TaxiExpert, taxi_domain_of
from experts.taxi.progress import reaches_a_stop
from experts.taxi.routes import NEVER
from taxi_il.domains.taxi.sim.records import NOBODY
from taxi_il.sim.records import Records
from taxi_il.utils.hardware import CPU


class Assignment(NamedTuple):
    """What each taxi does next, before traffic has its say."""

    passenger: Tensor
    """[envs, taxis]: whom it next picks up or drops off, or `NOBODY`."""
    station: Tensor
    """[envs, taxis]: the cell at which it refuels before that, or `NOWHERE`."""
    planned: Tensor
    """[envs]: false where no plan was found, and the other two mean nothing."""


class FleetPlanner(TaxiExpert):
    """Plans every taxi's route to finish soonest: exactly where that is affordable, and otherwise by local search.

    Where it finds no plan, or its plans would lead in a circle, it acts as `BfsAgent`. Only that runs on `device`:
    the searches need the CPU. `env` is one of our environments, one of multi-taxi's, or a task's name or file.
    """

    def __init__(self, env: Any, device: str | torch.device = "cpu") -> None:
        domain = taxi_domain_of(env)
        self.codec, self._tables = domain.codec, domain.tables(CPU)
        self._nearest_first = BfsAgent(domain, device)

    def assignment(self, obs: Tensor) -> Assignment:
        routes = assign_routes(self._tables, obs)
        fields = routes.numpy()
        passengers = np.where(fields["length"] > 0, fields["stops"][..., 0] >> 1, NOBODY)
        columns = (torch.from_numpy(column.astype(np.int64)) for column in (passengers, fields["station"]))
        return Assignment(*(tensor.to(obs.device) for tensor in (*columns, _is_planned(routes))))

    def best_actions(self, obs: Tensor) -> Tensor:
        rows = obs.cpu()
        routes, best, trusted = self._plan(rows)
        doubted = trusted & torch.from_numpy(routes.numpy()["may_oscillate"].any(-1))
        if doubted.any():
            trusted = trusted & ~doubted | reaches_a_stop(self._tables, self._plan, rows, routes, best, doubted)
        if not trusted.all():
            best[~trusted] = self._nearest_first.best_actions(rows[~trusted])
        return best.to(obs.device)

    def _plan(self, obs: Tensor) -> tuple[Records, Tensor, Tensor]:
        routes = assign_routes(self._tables, obs)
        return routes, drive_routes(self._tables, obs, routes), _is_planned(routes)


def _is_planned(routes: Records) -> Tensor:
    return torch.from_numpy((routes.numpy()["steps"] < NEVER).all(-1))
