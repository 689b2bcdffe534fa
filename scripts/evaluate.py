"""Compare policies with the expert and the optimum."""

import json

from taxi_il.command import run_command
from taxi_il.evaluation.config import EvaluateConfig


def evaluate(config: EvaluateConfig) -> None:
    # Imported here so that --help does not wait for torch.
    from agents.lineup import line_up
    from taxi_il.reports.table import comparison_text

    comparison = line_up(config).compare(config.episodes)
    print(comparison_text(comparison))
    if config.json_file:
        config.json_file.parent.mkdir(parents=True, exist_ok=True)
        config.json_file.write_text(json.dumps(comparison.as_json(), indent=2, allow_nan=False) + "\n")


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(EvaluateConfig, evaluate, words, prog)


if __name__ == "__main__":
    main()
