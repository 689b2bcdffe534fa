"""The experts for path finding."""
