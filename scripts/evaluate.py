"""Compare policies with the expert and the optimum."""

import warnings

from taxi_il.evaluation.config import EvaluateConfig
from taxi_il.reports.targets import REPORT_PAGE, prepare_target
from taxi_il.utils.command import run_command


def evaluate(config: EvaluateConfig) -> None:
    if config.json_file:
        prepare_target(config.json_file)
    if config.report:
        prepare_target(config.report / REPORT_PAGE)
    elif "x_axis" in config.model_fields_set:
        warnings.warn("--x-axis does nothing without --report, which draws the curves", stacklevel=2)
    # Imported here so that --help does not wait for torch.
    from agents.evaluation.lineup import line_up
    from agents.evaluation.validation_starts import is_clone_unchanged, validation_baselines
    from taxi_il.reports.exports import write_json
    from taxi_il.utils.hardware import cpu_threads

    with cpu_threads(config.threads):
        lineup = line_up(config)
        if config.report and "x_axis" in config.model_fields_set and not any(own.run for own in lineup.policies):
            warnings.warn("--x-axis does nothing without a trained policy, since only a run has a curve", stacklevel=2)
        comparison = lineup.compare(config.episodes, config.cross_play)
        print(comparison, flush=True)
        if config.json_file:
            write_json(config.json_file, comparison)
        if config.report:
            from taxi_il.reports.page import write_report  # and a plain table does not wait for Matplotlib

            notes = write_report(
                config.report, comparison, lineup.reference(), validation_baselines, is_clone_unchanged, config.x_axis
            )
            print("", *notes, f"Wrote {config.report / REPORT_PAGE}.", sep="\n")


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(EvaluateConfig, evaluate, words, prog)


if __name__ == "__main__":
    main()
