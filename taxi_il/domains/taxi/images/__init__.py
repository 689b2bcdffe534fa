"""Image observations: their layout and colours, the kernels that draw them, and their place in a batch."""
