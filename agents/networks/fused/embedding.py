"""A sum of embeddings. Torch's own gradient for it sorts the indices, and takes longer than the layers that follow."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from agents.networks.fused import can_fuse
from taxi_il.sim.kernels import Kernel, vectorised
from taxi_il.sim.records import Array


def embedding_sum(table: Tensor, words: Tensor) -> Tensor:
    """[samples, width]: the sum of the `table`'s rows for each sample's `words`, [samples, words]."""
    return _EmbeddingSum.apply(table, words.contiguous()) if can_fuse(table) else plain_embedding_sum(table, words)


def plain_embedding_sum(table: Tensor, words: Tensor) -> Tensor:
    return table.index_select(0, words.flatten().long()).unflatten(0, words.shape).sum(1)


class _EmbeddingSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, words: Tensor) -> Tensor:
        context.words, context.shape = words, table.shape
        return embedding_bag(words, table.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        of_table = gradient.new_zeros(context.shape)
        _add_to_rows(gradient.device, 1, gradient.contiguous(), context.words, of_table)
        return of_table, None


@Kernel
@vectorised
def _add_to_rows(_: int, gradient: Array, words: Array, of_table: Array) -> None:
    for sample in range(len(words)):
        for word in words[sample]:
            row, own = of_table[word], gradient[sample]
            for entry in range(len(own)):
                row[entry] += own[entry]
