"""The settings of the commands evaluate, watch and benchmark."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from taxi_il.training.config import Count, Device, Fraction, Natural, Positive
from taxi_il.utils.validation import POSITIONAL, Checked, Flag

XAxis = Literal["steps", "seconds", "labels"]


def ending_in(*suffixes: str) -> AfterValidator:
    """For a file whose suffix says what to write in it."""

    def check(path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise ValueError(f"should end in {' or '.join(suffixes)}, not {str(path)!r}")
        return path

    return AfterValidator(check)


class PlayConfig(Checked):
    policies: Annotated[tuple[str, ...], POSITIONAL] = ()
    """Run folders, pretrained names, random, or experts such as bfs and optimal. LABEL=POLICY names one."""
    task: str | None = None
    """A named task, or a TOML, layout or Python file. Default: that of --starts or of the first run, else pickup3."""
    env_id: str | None = None
    """Instead of a task: a Gymnasium id, or `module:parallel_env` for PettingZoo."""
    backend: str | None = None
    """What plays a task: by default our compiled simulator, or another that its domain offers, such as multi_taxi."""
    starts: Path | None = None
    """A JSON file of starts to play, instead of drawn ones."""
    action_noise: Fraction | None = None
    """Replace each agent's action by a random one with this chance. Kitchens offer it. Default: the task's own."""
    sample: bool | None = None
    """Networks sample their actions, or with --no-sample play greedily. Default: as each checkpoint says."""
    seed: Natural = 0
    """Seeds any sampling, and chooses the starts, which are never those of training or of choosing a checkpoint."""
    device: Device = "auto"
    """Where networks and the simulator run."""
    threads: Natural = Field(default=0, le=1024)
    """CPU threads. 0 leaves PyTorch's choice."""


class EvaluateConfig(PlayConfig):
    """Compare policies on the same starts. With none named: random, the expert, the task's runs and the optimum."""

    episodes: int | None = Field(None, ge=1, le=10_000_000)
    """Default: all of --starts, else the task's own number, which is 10,000 for taxis on the simulator."""
    cross_play: bool = False
    """For a team of two: also pair every policy with every other, in both seats, and print that table."""
    partner: str | None = None
    """Seat every policy beside this one, which plays the other seats as its checkpoint says. Episodes take the seats
    in turn."""
    seat: str | Natural | None = None
    """With --partner, play this seat alone: an agent's name, or its number from 0."""
    json_file: Annotated[Path | None, Flag("json")] = None
    """Also write the table here, as JSON."""
    table: Annotated[Path | None, ending_in(".md", ".tex")] = None
    """Also write it here for a paper, as Markdown (.md) or LaTeX (.tex), rounded to what the intervals support."""
    plot: Annotated[Path | None, ending_in(".svg", ".pdf")] = None
    """Draw the runs' learning curves here, as .svg or .pdf."""
    report: Annotated[Path | None, Flag(bare="report")] = None
    """Write report.html, comparison.json, comparison.csv and curves.png in this folder; with none, in `report`."""
    x_axis: XAxis = "steps"
    """What the curves are drawn against: environment steps, seconds of training, or the expert's labels."""


class WatchConfig(PlayConfig):
    """Play policies side by side from the same start. With none named: the expert, the best run and the optimum."""

    episodes: int = Field(1, ge=1, le=100)
    """How many starts to play."""
    worst: bool = False
    """Play the starts on which the first trained policy loses most to the optimum, else the bound or the expert."""
    gif: Path | None = None
    """Write an animated GIF here, instead of playing in the terminal."""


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
    counts: bool = True
    """With training, also count the operator calls and the waits for the device in an iteration of PPO."""
    compile: bool = False
    """Train with torch.compile."""
    cuda_graphs: bool = False
    """On a GPU, train with CUDA graphs."""
    seed: Natural = 0
    """Seeds the worlds and the actions."""
    device: Device = "auto"
    """Where everything runs."""
    preset_for: Literal["cpu", "cuda"] | None = None
    """Train and count calls with the tuned settings for this kind of device. Default: the one that runs."""
    json_file: Annotated[Path | None, Flag("json")] = None
    """Also write the figures here, as JSON."""
    plot: Path | None = None
    """Also draw them here, as a PNG or SVG file."""
