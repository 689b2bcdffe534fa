"""Planners that teach and measure: nearest-first BFS, and the exact optimum."""

from experts.bfs import BfsAgent
from experts.optimal import OptimalAgent

__all__ = ["BfsAgent", "OptimalAgent"]
