"""Measure simulator, expert and training speed."""

import io
import json

from taxi_il.evaluation.config import BenchmarkConfig
from taxi_il.reports.targets import prepare_target
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import validating
from taxi_il.utils.files import write_atomically


def measure(config: BenchmarkConfig) -> None:
    for target in filter(None, (config.json_file, config.plot)):
        prepare_target(target)
    # Imported here so that --help does not wait for torch.
    from agents.evaluation.speed import benchmark

    speeds = benchmark(config)
    print(speeds.text())
    if config.json_file:
        write_atomically(config.json_file, (json.dumps(speeds.as_json(), indent=2) + "\n").encode())
    if config.plot:
        picture = io.BytesIO()
        with validating(config.plot):
            speeds.figure().savefig(picture, format=config.plot.suffix[1:] or "png")
        write_atomically(config.plot, picture.getvalue())


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(BenchmarkConfig, measure, words, prog)


if __name__ == "__main__":
    main()
