"""Compare policies with the expert and the optimum."""

from taxi_il.command import run_command
from taxi_il.evaluation.config import EvaluateConfig
from taxi_il.reports.targets import REPORT_PAGE, prepare_target


def evaluate(config: EvaluateConfig) -> None:
    if config.json_file:
        prepare_target(config.json_file)
    if config.report:
        prepare_target(config.report / REPORT_PAGE)
    # Imported here so that --help does not wait for torch.
    from agents.lineup import line_up
    from agents.validation_starts import validation_baselines
    from taxi_il.reports.exports import write_json

    lineup = line_up(config)
    comparison = lineup.compare(config.episodes, config.cross_play)
    print(comparison)
    if config.json_file:
        write_json(config.json_file, comparison)
    if config.report:
        from taxi_il.reports.page import write_report  # and a plain table does not wait for Matplotlib

        write_report(config.report, comparison, lineup.yardstick(), validation_baselines)
        print(f"\nWrote {config.report / REPORT_PAGE}.")


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(EvaluateConfig, evaluate, words, prog)


if __name__ == "__main__":
    main()
