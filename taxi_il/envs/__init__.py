"""Environments: the batch seam, the Gymnasium and PettingZoo faces of the simulator, and outside environments."""
