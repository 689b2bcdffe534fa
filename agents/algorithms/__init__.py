"""Behaviour cloning, DAgger and PPO, and what they share."""
