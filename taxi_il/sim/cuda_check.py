"""A guard against a GPU, driver or compiler that plays by other rules."""

import torch

from taxi_il.core.batch import BatchEnv
from taxi_il.core.codec import Codec
from taxi_il.core.policy import RandomPolicy
from taxi_il.utils.errors import InputError


def check_against_cpu(on_gpu: BatchEnv, on_cpu: BatchEnv, codec: Codec, steps: int = 16) -> None:
    """Play random steps in two batches of one seed, and stop at any difference."""
    on_gpu.reset()
    on_cpu.reset()
    policy = RandomPolicy(codec)
    for step in range(steps):
        actions = policy.act(on_cpu.latest.obs)
        expected = on_cpu.step(actions)
        for name, tensor in on_gpu.step(actions)._asdict().items():
            # A GPU rounds sines and fused products differently.
            if not torch.allclose(tensor.cpu().double(), getattr(expected, name).double(), rtol=0, atol=1e-4):
                raise InputError(
                    f"the CUDA simulator's {name} differs from the CPU's at step {step}; "
                    "use --device cpu, and please report this with your GPU, driver and numba-cuda versions"
                )
