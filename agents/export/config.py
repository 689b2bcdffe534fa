"""The settings of the command export."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from taxi_il.evaluation.config import ending_in
from taxi_il.training.config import Natural
from taxi_il.utils.validation import POSITIONAL, Checked


class ExportConfig(Checked):
    """Write a policy as an ONNX file, once that has chosen the policy's own actions in fresh episodes."""

    run: Annotated[tuple[str, ...], POSITIONAL] = ()
    """One run's folder, policy file or pretrained name."""
    out: Annotated[Path, ending_in(".onnx")]
    """The .onnx file to write."""
    task: str | None = None
    """The task that the file will play, which sets the sizes of its inputs. Default: the run's own."""
    env_id: str | None = None
    """Instead of a task: a Gymnasium id, or `module:parallel_env` for PettingZoo."""
    sample: bool | None = None
    """The file samples its actions, or with --no-sample plays greedily. Default: as the checkpoint says."""
    episodes: int | None = Field(None, ge=1, le=1_000_000)
    """For the check: the policy plays so many, and then a random one does. Default: up to 64, by their size."""
    seed: Natural = 0
    """Chooses the check's starts, which are never those of training or of choosing a checkpoint."""

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if len(self.run) != 1:
            raise ValueError("name one run to export: its folder, or a pretrained name")
        if self.task and self.env_id:
            raise ValueError("give --task or --env-id, not both")
        return self
