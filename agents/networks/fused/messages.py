"""Messages between all pairs of a sample's nodes, pooled for each receiver without ever being stored.

Samples lie along the last axis, so that the innermost loops are long and vectorise.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.networks.fused import can_fuse
from taxi_il.sim.kernels import Kernel, vectorised
from taxi_il.sim.records import Array

USUAL_NODES = 4
"""Sums over nodes are divided by this, to keep them near the size of one term."""
L2_EPSILON = 1e-4
"""Keeps the gradient of a norm finite where all messages are zero."""
_ZERO, _SHARE, _EPSILON = np.float32(0), np.float32(1 / USUAL_NODES), np.float32(L2_EPSILON)
_MESSAGES_PER_THREAD = 400_000


class Graph(NamedTuple):
    links: Tensor
    """[senders, receivers, 4, samples]"""
    present: Tensor
    """[nodes, samples]: 1 or 0. An absent node sends nothing."""


def pooled_messages(ends: Tensor, link_weights: Tensor, graph: Graph) -> Tensor:
    """A message is the ReLU of its sender's part, its receiver's part and a linear function of their link.

    `ends` holds those two parts, as [2, channels, nodes, samples]. The result has the same shape, with the sum of each
    receiver's messages and their Euclidean norm, which acts much like max pooling.
    """
    if not can_fuse(ends):
        return plain_pooled_messages(ends, link_weights, graph)
    return _PooledMessages.apply(ends.contiguous(), link_weights, Graph(*(own.contiguous() for own in graph)))


def plain_pooled_messages(ends: Tensor, link_weights: Tensor, graph: Graph) -> Tensor:
    (sent, received), nodes = ends, ends.shape[2]
    messages = torch.einsum("ck,srkn->csrn", link_weights, graph.links) + sent[:, :, None] + received[:, None]
    messages = messages.relu() * (graph.present[:, None] * (1 - torch.eye(nodes, device=ends.device))[..., None])
    return torch.stack([messages.sum(1) / USUAL_NODES, (messages.square().sum(1) + L2_EPSILON).sqrt()])


class _PooledMessages(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, ends: Tensor, link_weights: Tensor, graph: Graph) -> Tensor:
        pooled = torch.empty_like(ends)
        _for_each_channel(_pool, ends, link_weights, graph, pooled)
        context.save_for_backward(ends, link_weights, pooled)
        context.graph = graph
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        ends, link_weights, pooled = context.saved_tensors
        of_ends, of_weights = torch.zeros_like(ends), torch.zeros_like(link_weights)
        of_sum, of_norm = gradient.contiguous()
        _for_each_channel(_unpool, ends, link_weights, context.graph, of_sum, of_norm / pooled[1], of_ends, of_weights)
        return of_ends, of_weights, None


def _for_each_channel(kernel: Kernel, ends: Tensor, link_weights: Tensor, graph: Graph, *others: Tensor) -> None:
    _, channels, nodes, samples = ends.shape
    share = _MESSAGES_PER_THREAD // max(nodes * nodes * samples, 1) + 1
    kernel(ends.device, channels, ends.detach(), link_weights.detach(), *graph, *others, worlds_per_thread=share)


@vectorised
def _message(sent: Array, received: Array, weights: tuple[float, ...], link: Array, present: Array, at: int) -> float:
    along = weights[0] * link[0, at] + weights[1] * link[1, at] + weights[2] * link[2, at] + weights[3] * link[3, at]
    return max(along + received[at] + sent[at], _ZERO) * present[at]


@Kernel
@vectorised
def _pool(channel: int, ends: Array, link_weights: Array, links: Array, present: Array, pooled: Array) -> None:
    own, nodes = link_weights[channel], len(present)
    weights = own[0], own[1], own[2], own[3]
    for receiver in range(nodes):
        received, total, norm = ends[1, channel, receiver], pooled[0, channel, receiver], pooled[1, channel, receiver]
        for at in range(len(total)):
            total[at], norm[at] = _ZERO, _EPSILON
        for sender in range(nodes):
            sent, link, is_present = ends[0, channel, sender], links[sender, receiver], present[sender]
            for at in range(len(total) if sender != receiver else 0):
                message = _message(sent, received, weights, link, is_present, at)
                total[at] += _SHARE * message
                norm[at] += message * message
        for at in range(len(norm)):
            norm[at] = np.sqrt(norm[at])


@Kernel
@vectorised
def _unpool(
    channel: int,
    ends: Array,
    link_weights: Array,
    links: Array,
    present: Array,
    of_sum: Array,
    of_squares: Array,
    of_ends: Array,
    of_weights: Array,
) -> None:
    """Works each message out again. `of_squares` is the gradient of half the sum of the messages' squares."""
    own, nodes = link_weights[channel], len(present)
    weights = own[0], own[1], own[2], own[3]
    first = second = third = fourth = _ZERO
    for receiver in range(nodes):
        received, of_received = ends[1, channel, receiver], of_ends[1, channel, receiver]
        of_total, of_square = of_sum[channel, receiver], of_squares[channel, receiver]
        for sender in range(nodes):
            sent, of_sent = ends[0, channel, sender], of_ends[0, channel, sender]
            link, is_present = links[sender, receiver], present[sender]
            for at in range(len(sent) if sender != receiver else 0):
                message = _message(sent, received, weights, link, is_present, at)
                gradient = (_SHARE * of_total[at] + message * of_square[at]) * np.float32(message > 0)
                of_sent[at] += gradient
                of_received[at] += gradient
                first, second = first + gradient * link[0, at], second + gradient * link[1, at]
                third, fourth = third + gradient * link[2, at], fourth + gradient * link[3, at]
    of_weights[channel, 0], of_weights[channel, 1] = first, second
    of_weights[channel, 2], of_weights[channel, 3] = third, fourth
