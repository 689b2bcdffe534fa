"""What `agents` adds for Gymnasium and PettingZoo environments."""
