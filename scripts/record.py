"""Save an expert's demonstrations as a Minari dataset."""

import warnings
from pathlib import Path

from pydantic import Field

from taxi_il.training.config import Device, Natural
from taxi_il.utils.command import run_command
from taxi_il.utils.validation import Checked


class RecordConfig(Checked):
    """Save an expert's episodes as a Minari dataset, which the bc command clones with --demonstrations."""

    out: Path
    """The dataset's folder. Inside Minari's root, its path is its id, and ends in a version such as -v0."""
    task: str = "pickup3"
    """A named task, a TOML or layout file, or a domain's Python file."""
    expert: str | None = None
    """Who plays. Default: the domain's first expert, which for taxis is bfs."""
    episodes: int = Field(5000, ge=1, le=1_000_000)
    """How many to save."""
    seed: Natural = 0
    """Chooses the starts. They are never those of evaluation or of choosing a checkpoint."""
    device: Device = "auto"
    """Where the simulator and the expert run."""
    overwrite: bool = False
    """Replace the dataset in --out."""


def record(config: RecordConfig) -> None:
    # Imported here so that --help does not wait for torch.
    from experts.registry import baseline_of, make_expert
    from taxi_il.datasets.recording import check_can_record, write_demonstrations
    from taxi_il.domains.reference import DomainRef
    from taxi_il.domains.registry import load_domain
    from taxi_il.utils.hardware import resolve_device

    check_can_record(config.out, config.overwrite)
    domain, device = load_domain(config.task), resolve_device(config.device)
    expert = config.expert or baseline_of(domain) or ""
    if domain.traits.repeats_itself and config.episodes > 1:
        warnings.warn(f"all episodes of {domain.name} are the same; set action_noise in a task file", stacklevel=1)
    teacher, origin = make_expert(domain, expert, device), DomainRef.to(domain).settings() | {"expert": expert}
    steps = write_demonstrations(config.out, domain, teacher, origin, config.episodes, config.seed, device)
    print(f"Wrote {config.episodes:,} episodes of {domain.name}, {steps:,} steps in all, to {config.out}.")


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(RecordConfig, record, words, prog)


if __name__ == "__main__":
    main()
