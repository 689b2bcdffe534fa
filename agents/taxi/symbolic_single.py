"""The `symbolic` actor on one observation, in NumPy.

With three stops the time goes on calls, and NumPy's are cheaper: on `pickup3`, `agent(obs)` is 2.2 times as fast as
with torch in inference mode. This mirrors `SymbolicRater` and `StopGraph`, and a test holds it to their logits.
"""

import numpy as np
from torch import nn

from agents.networks.fused.messages import L2_EPSILON, USUAL_NODES
from taxi_il.domains.taxi.features.symbolic import ONWARD_CELL, STOP_CELL, STOP_COL, STOP_ROW, TAXI_CELL

SCALE = 4.0
"""Scores are in steps; this brings the layers' outputs to that size."""
ORDER_GAIN = 8.0
"""Fine-tuning softens a clone's logits about tenfold. Without this gain the order would learn that much slower."""


class SingleObservationActor:
    """Reads the rater's own memory, and so follows its training."""

    def __init__(self, rater: nn.Module) -> None:
        self._weights = {name: weight.detach().numpy() for name, weight in rater.named_parameters()}
        self._rounds = [name.removesuffix(".link.weight") for name in self._weights if name.endswith(".link.weight")]

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """From the rows of the stops that are present, [stops, columns]."""
        weights = self._weights
        words = weights["way_words"]
        way = words[rows[:, TAXI_CELL:ONWARD_CELL]].sum(1) + words[rows[:, STOP_CELL:]].sum(1)
        way = self._linear("way.3", np.maximum(self._linear("way.1", np.maximum(way, 0)), 0))

        stops = weights["order_words"][rows[:, ONWARD_CELL:]].sum(1)
        places = rows[:, STOP_ROW : STOP_COL + 1].astype(np.float32) / SCALE
        offsets = places[:, None] - places
        links = np.concatenate([offsets, np.abs(offsets)], -1)
        for name in self._rounds:
            stops = stops + self._update(name, stops, links)
        return SCALE * (way + ORDER_GAIN * self._linear("order", stops)).max(0)

    def _update(self, name: str, stops: np.ndarray, links: np.ndarray) -> np.ndarray:
        sent = stops @ self._weights[f"{name}.sender.weight"].T
        messages = links @ self._weights[f"{name}.link.weight"].T + self._linear(f"{name}.receiver", stops)
        messages = np.maximum(messages + sent[:, None], 0)
        messages.reshape(len(stops) ** 2, -1)[:: len(stops) + 1] = 0  # a stop sends itself nothing
        l2_pooled = np.sqrt((messages * messages).sum(0) + L2_EPSILON)
        heard = np.concatenate([stops, messages.sum(0) / USUAL_NODES, l2_pooled], -1)
        return self._linear(f"{name}.update.2", np.maximum(self._linear(f"{name}.update.0", heard), 0))

    def _linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
