"""`make gpu-check`: tests, times and trains on a GPU, within a fixed time."""
