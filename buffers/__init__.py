"""Preallocated storage on the learner's device."""

from buffers.replay import ReplayBuffer

__all__ = ["ReplayBuffer"]
