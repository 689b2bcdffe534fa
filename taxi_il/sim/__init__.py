"""The compiled simulator: one rules source for the CPU and CUDA."""
