"""Our simulated worlds as Gymnasium and PettingZoo environments."""
