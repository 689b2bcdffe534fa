"""The settings of the benchmark command."""

from pathlib import Path
from typing import Annotated

from taxi_il.training.config import Count, Device, Natural, Positive
from taxi_il.utils.validation import Checked, Flag


class BenchmarkConfig(Checked):
    """Measure the steps per second of the simulator, the expert and training, beside the domain's usual package."""

    task: str = "pickup3"
    """A named task, a TOML file or a domain's Python file."""
    num_envs: tuple[Count, ...] = (1, 64, 512, 4096, 16_384, 131_072, 1_048_576)
    """The numbers of worlds to measure. The default leaves out those that would take more than a gigabyte."""
    seconds: Positive = 1.0
    """How long each measurement runs, after its compile and warm-up."""
    training: bool = True
    """Measure DAgger and PPO too."""
    compile: bool = False
    """Train with torch.compile."""
    cuda_graphs: bool = False
    """On a GPU, train with CUDA graphs."""
    seed: Natural = 0
    """Seeds the worlds and the actions."""
    device: Device = "auto"
    """Where everything runs."""
    json_file: Annotated[Path | None, Flag("json")] = None
    """Also write the figures here, as JSON."""
    plot: Path | None = None
    """Also draw them here, as a PNG or SVG file."""
