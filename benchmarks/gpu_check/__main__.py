"""The command."""

import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gpu_check.schedule import FIGURES, LOG, run_stages
from taxi_il.training.config import Count, Positive
from taxi_il.utils.command import run_command
from taxi_il.utils.validation import Checked


class GpuCheckConfig(Checked):
    """Run the GPU tests, check each domain against the CPU, time the simulators and trainers, and train two tasks."""

    out: Path = Path("checkpoints/gpu-check")
    """The folder for the figures and the log, which replace any that it holds."""
    seconds: Positive = 450
    """The time that the steps share. The default leaves half a minute of eight for loading and clearing up."""
    processes: Count | None = None
    """How many of the untimed steps run at once. Default: one for each core."""
    rehearse: bool = False
    """Take the same steps on the CPU, at sizes too small to measure or learn anything."""


def main(config: GpuCheckConfig) -> None:
    # Imported here so that --help does not wait for torch.
    from benchmarks.gpu_check.plan import FULL, REHEARSAL, stages

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the steps under way are stopped too
    with TemporaryDirectory() as runs:
        plan = stages(REHEARSAL if config.rehearse else FULL, Path(runs), config.processes)
        unmet = run_stages(plan, config.seconds, config.out)
    print(f"The figures are in {config.out / FIGURES}, and the steps' output is in {config.out / LOG}.")
    if unmet:
        sys.exit(f"error: these steps did not pass: {'; '.join(unmet)}")


if __name__ == "__main__":
    run_command(GpuCheckConfig, main)
