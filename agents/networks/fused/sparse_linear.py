"""A first layer for wide inputs, such as one-hot planes, of which most are zero in every sample."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from agents.networks.fused import can_fuse

_FEWEST = 256
"""Of samples, and of inputs. With fewer, the search costs more than it saves."""


class SparseLinear(nn.Linear):
    """Leaves out the inputs that are zero throughout a batch. In a kitchen's planes, that is four in five."""

    def forward(self, inputs: Tensor) -> Tensor:
        if can_fuse(inputs) and inputs.dim() == 2 and min(inputs.shape) >= _FEWEST and not inputs.requires_grad:
            used = torch.from_numpy(np.flatnonzero(inputs.numpy().any(0)))
            if 2 * len(used) < self.in_features:
                return linear(inputs.index_select(1, used), self.weight.index_select(1, used), self.bias)
        return super().forward(inputs)
