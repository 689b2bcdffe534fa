"""Networks and the learners that train them."""

from typing import TYPE_CHECKING

from taxi_il.utils.lazy import lazy_exports

if TYPE_CHECKING:
    from agents.algorithms.bc_agent import BCAgent as BCAgent
    from agents.config import FinetuneConfig as FinetuneConfig
    from agents.config import ImitationConfig as ImitationConfig
    from agents.config import PpoConfig as PpoConfig
    from agents.evaluation.lineup import compare as compare
    from agents.export.onnx_file import export_policy as export_policy
    from agents.loading import load_agent as load_agent
    from agents.training import train as train
    from experts import BfsAgent as BfsAgent

__getattr__, __all__ = lazy_exports(__name__, __file__)
