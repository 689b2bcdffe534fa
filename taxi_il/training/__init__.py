"""The training loop and what it needs: run folders, checkpoints, devices and processes."""
