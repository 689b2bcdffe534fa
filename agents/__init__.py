"""Networks and the learners that train them."""

from typing import TYPE_CHECKING

from taxi_il.lazy import lazy_exports

if TYPE_CHECKING:
    from agents.config import FinetuneConfig, ImitationConfig, PpoConfig
    from agents.imitation import BCAgent
    from agents.lineup import compare
    from agents.loading import load_agent
    from agents.training import train
    from experts import BfsAgent

__all__ = ["BCAgent", "BfsAgent", "FinetuneConfig", "ImitationConfig", "PpoConfig", "compare", "load_agent", "train"]

__getattr__ = lazy_exports(
    __name__,
    {
        "BCAgent": ".imitation",
        "BfsAgent": "experts",
        "FinetuneConfig": ".config",
        "ImitationConfig": ".config",
        "PpoConfig": ".config",
        "compare": ".lineup",
        "load_agent": ".loading",
        "train": ".training",
    },
)
