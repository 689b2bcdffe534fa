"""Planners and rule-based players that teach, and the optimum and the bound that measure."""

from experts.expert import compiled_expert
from experts.planner import PlannerAgent
from experts.taxi.bfs import BfsAgent
from experts.taxi.bound import LowerBound
from experts.taxi.optimal import OptimalAgent

__all__ = ["BfsAgent", "LowerBound", "OptimalAgent", "PlannerAgent", "compiled_expert"]
