"""Whether a demonstrator does the same thing whenever it sees the same thing.

People do not. The likeliest action of one who often waits is to wait, so a greedy clone would never move.
"""

import torch
from torch import Tensor

from taxi_il.core.batch import ActionSpace
from taxi_il.datasets.encoding import LabelledSteps
from taxi_il.evaluation.intervals import share_of

_MOST_DISAGREEMENT = 0.1
"""A demonstrator that slips less often than about once in twenty steps is better cloned without its slips."""
_MOST_STEPS, _MOST_STEPS_FOR_NEIGHBOURS = 50_000, 4096
_NEAREST_SHARE = 0.05


def is_unsteady(steps: LabelledSteps, space: ActionSpace) -> bool:
    """By its discrete choices. The mean of a real-valued action is a fair stand-in for its spread."""
    labels = steps.labels
    if space.continuous:
        labels = labels[..., [column for choice in getattr(space, "choices", ()) for column in choice]]
    disagreements = []
    for agent, acts in enumerate(steps.acts[:_MOST_STEPS].T):
        taken = acts.nonzero()[:, 0]
        first, second = labels[taken[_alike_pairs(steps.obs[:, agent], taken)], agent]
        # Flags mark all the actions that would do.
        disagreements.append(~(first & second).any(-1) if labels.dtype == torch.bool else (first != second).any(-1))
    flags = torch.cat(disagreements).numpy()
    return bool(len(flags)) and (share_of(flags).low or 0) > _MOST_DISAGREEMENT


def _alike_pairs(obs: Tensor, steps: Tensor) -> Tensor:
    """[2, pairs] of places in `steps` with the same observation, or for real-valued ones nearly the same."""
    latest: dict[int, int] = {}
    pairs = []
    for place, step in enumerate(steps.tolist()):
        key = hash(obs[step].numpy().tobytes())
        if key in latest:
            pairs.append((latest[key], place))
        latest[key] = place
    if obs.is_floating_point() and len(pairs) < _NEAREST_SHARE * len(steps):
        rows = obs[steps[:_MOST_STEPS_FOR_NEIGHBOURS]].float()
        if len(rows) > 1 and (rows != rows.round()).any():
            return _nearest_pairs(rows)
    return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T


def _nearest_pairs(rows: Tensor) -> Tensor:
    scaled = (rows - rows.mean(0)) / rows.std(0).clamp(min=1e-8)
    distances, neighbours = torch.cdist(scaled, scaled).fill_diagonal_(torch.inf).min(1)
    nearest = distances.argsort()[: round(_NEAREST_SHARE * len(rows))]
    return torch.stack([nearest, neighbours[nearest]])
