"""Networks and the learners that train them."""

from typing import TYPE_CHECKING

from taxi_il.utils.lazy import lazy_exports

if TYPE_CHECKING:
    from agents.algorithms.bc_agent import BCAgent
    from agents.config import FinetuneConfig, ImitationConfig, PpoConfig
    from agents.evaluation.lineup import compare
    from agents.loading import load_agent
    from agents.training import train
    from experts import BfsAgent

__all__ = ["BCAgent", "BfsAgent", "FinetuneConfig", "ImitationConfig", "PpoConfig", "compare", "load_agent", "train"]

__getattr__ = lazy_exports(
    __name__,
    {
        "BCAgent": ".algorithms.bc_agent",
        "BfsAgent": "experts",
        "FinetuneConfig": ".config",
        "ImitationConfig": ".config",
        "PpoConfig": ".config",
        "compare": ".evaluation.lineup",
        "load_agent": ".loading",
        "train": ".training",
    },
)
