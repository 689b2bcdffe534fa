"""The recurrent core that gives any actor or critic a memory."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agents.networks.plain import EachAgent
from buffers.memories import History


class RecurrentCore(nn.Module):
    """A GRU beside a network, which adds a linear function of its state to the network's outputs.

    Where the network is a plain stack of layers, the GRU reads its last hidden layer. Any other network stays a black
    box, and the GRU reads the features through a layer of its own. The network is handed over at each call, so that
    its weights keep their names.
    """

    def __init__(self, network: nn.Module, feature_shape: tuple[int, ...], outputs: int, size: int) -> None:
        super().__init__()
        last = _layers(network)[-1]
        self.reader = None if isinstance(last, nn.Linear) else nn.Linear(math.prod(feature_shape), size)
        self.cell = nn.GRUCell(last.in_features if isinstance(last, nn.Linear) else size, size)
        self.head = nn.Linear(size, outputs, bias=False)
        # So an untrained network plays as it would without memory, with whatever it was built to know.
        nn.init.zeros_(self.head.weight)

    def forward(self, network: nn.Module, inputs: Sequence[Tensor], history: History | None) -> tuple[Tensor, Tensor]:
        """The outputs, [samples, outputs], and the memory after each step, [steps, worlds, players, size].

        `inputs` are the network's own. Without a `history`, each sample is the first step of an episode.
        """
        outputs, seen = self._outputs_and_summary(network, inputs)
        if history is None:
            everyone = seen.new_ones(len(seen), 1, dtype=torch.bool)
            history = History.one_step(seen.new_zeros(len(seen), 1, self.cell.hidden_size), everyone)
        states, memories = self._replay(seen.unflatten(0, (*history.begins.shape, -1)), history)
        return outputs.reshape(seen.shape[0], -1) + self.head(states.flatten(0, 2)), memories

    def _outputs_and_summary(self, network: nn.Module, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if self.reader is not None:
            features = inputs[0].reshape(-1, self.reader.in_features).float()
            # Features may be counts, distances or bytes, which would saturate the layer as they are.
            return network(*inputs), self.reader(features.sign() * features.abs().log1p()).tanh()
        hidden = network.rows(*inputs) if isinstance(network, EachAgent) else inputs[0]
        *layers, last = _layers(network)
        for layer in layers:
            hidden = layer(hidden)
        return last(hidden), hidden

    def _replay(self, seen: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """The state of each sample's agent, and of every player. A team that takes turns has one sample a step."""
        memory, states, memories = history.memory, [], []
        takes_turns = seen.shape[2] < memory.shape[1]
        for now, begins, acts in zip(seen, history.begins[..., None, None], history.acts[..., None], strict=True):
            memory = memory.masked_fill(begins, 0)
            before = (memory * acts).sum(1, keepdim=True) if takes_turns else memory
            after = self.cell(now.flatten(0, 1), before.flatten(0, 1)).view_as(before)
            memory = torch.where(acts, after, memory)
            states.append(after)
            memories.append(memory.detach())
        return torch.stack(states), torch.stack(memories)


def _layers(network: nn.Module) -> list[nn.Module]:
    """The modules that the network runs one after another; just itself, if it does anything else."""
    if isinstance(network, EachAgent):
        return _layers(network.network)
    if type(network).forward is nn.Sequential.forward and isinstance(network, nn.Sequential):
        return [layer for child in network for layer in _layers(child)]
    return [network]
