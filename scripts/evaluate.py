"""Compare policies with the expert and the optimum."""

import warnings

from taxi_il.evaluation.config import EvaluateConfig
from taxi_il.reports.targets import REPORT_PAGE, prepare_target
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError


def evaluate(config: EvaluateConfig) -> None:
    page = config.report and config.report / REPORT_PAGE
    for target in filter(None, (config.json_file, config.table, config.plot, page)):
        prepare_target(target)
    has_x_axis = "x_axis" in config.model_fields_set
    if has_x_axis and not (config.report or config.plot):
        warnings.warn("--x-axis does nothing without --report or --plot, which draw the curves", stacklevel=2)
    # Imported here so that --help does not wait for torch.
    from agents.evaluation.lineup import line_up
    from agents.evaluation.validation_starts import is_clone_unchanged, validation_baselines
    from taxi_il.evaluation.comparison import Comparison
    from taxi_il.reports.exports import write_json
    from taxi_il.reports.paper import write_table
    from taxi_il.utils.hardware import cpu_threads

    with cpu_threads(config.threads):
        lineup, curves, notes = line_up(config, partner=config.partner, seat=config.seat), None, list[str]()
        if config.report or config.plot:
            from taxi_il.reports.charts import write_plot  # and a plain table does not wait for Matplotlib
            from taxi_il.reports.curves import curves_of
            from taxi_il.reports.page import write_report

            unplayed = Comparison(lineup.domain, lineup.seed, lineup.policies)
            curves, notes = curves_of(unplayed, validation_baselines, is_clone_unchanged, config.x_axis)
            if config.plot and not curves:
                raise InputError(" ".join(["--plot has no curve to draw: name a run with a metrics.jsonl.", *notes]))
            if has_x_axis and not any(own.run for own in lineup.policies):
                warnings.warn(
                    "--x-axis does nothing without a trained policy, since only a run has a curve", stacklevel=2
                )
        comparison = lineup.compare(config.episodes, config.cross_play)
        print(comparison, flush=True)
        if config.json_file:
            write_json(config.json_file, comparison)
        if config.table:
            write_table(config.table, comparison)
        if config.plot and curves:
            write_plot(config.plot, curves)
        if config.report:
            write_report(config.report, comparison, lineup.reference(), curves, notes, config.x_axis)
        if written := [f"Wrote {path}." for path in (config.table, config.plot, page) if path]:
            print("", *notes, *written, sep="\n")


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(EvaluateConfig, evaluate, words, prog)


if __name__ == "__main__":
    main()
