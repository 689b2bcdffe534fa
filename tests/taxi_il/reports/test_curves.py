import io
import json

import numpy as np
import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig
from taxi_il.reports.curve_points import CurveOptions
from taxi_il.reports.curves import curves_figure
from taxi_il.utils.errors import InputError


def logged(folder, config, mean_steps):
    """A run's folder, with an evaluation every 100 steps and a row without one after each."""
    folder.mkdir()
    (folder / "params.json").write_text(json.dumps(config.params() | {"task_definition": {}}))
    rows = []
    for index, steps in enumerate(mean_steps):
        rows.append(
            {"steps": 100 * index, "eval_steps": float(steps), "eval_return": 300.0 - steps, "eval_solved": 1.0}
        )
        rows.append({"steps": 100 * index + 50, "loss": 1.0})
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def baselines(params):
    """Each seed's starts are two steps longer than the one before's."""
    steps = {"bfs": 18.4, "optimal": 18.0}
    return {name: {"return": 300 - own, "steps": own + 2 * params["seed"]} for name, own in steps.items()}


def drawn(axes):
    return [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == "o"]


def legend(figure):
    return [text.get_text() for row in figure.subfigs for text in row.legends[0].get_texts()]


@pytest.fixture
def pipeline(tmp_path):
    clone = logged(tmp_path / "dagger", ImitationConfig(dagger=True), [50, 25, 18.5])
    return clone, logged(tmp_path / "ppo", FinetuneConfig(init=clone), [18.5, 18.3, 18.1])


def test_fine_tuning_carries_on_from_its_clone_and_its_gain_fills_a_close_up(pipeline):
    figure = curves_figure({"tuned": pipeline[1:]}, baselines)
    axes = figure.axes[0]
    assert drawn(axes) == [[[0, 50], [100, 25], [200, 18.5]], [[200, 18.5], [300, 18.3], [400, 18.1]]]
    assert legend(figure) == ["DAgger before tuned", "tuned", "bfs", "optimum"]
    assert {line.get_label(): line.get_ydata()[0] for line in axes.lines[:2]} == {"bfs": 18.4, "optimal": 18.0}
    assert axes.get_ylim()[0] < 18 < 50 < axes.get_ylim()[1]
    (close_up,) = (own for own in figure.axes if "close up" in own.get_title("left"))
    low, high = close_up.get_ylim()
    assert 17.8 < low < 18 < 18.5 < high < 18.8


def test_a_clone_that_is_named_too_is_drawn_once(pipeline):
    figure = curves_figure({"tuned": pipeline[1:], "clone": pipeline[:1]})
    assert legend(figure) == ["clone", "tuned"]


def test_a_clone_that_is_gone_or_of_another_task_is_left_out(tmp_path, pipeline):
    orphan = logged(tmp_path / "orphan", FinetuneConfig(init=tmp_path / "gone"), [19, 18])
    moved = logged(tmp_path / "moved", FinetuneConfig(init=pipeline[0], task="pickup8"), [60, 55])
    figure = curves_figure({"orphan": [orphan], "moved": [moved]})
    assert [drawn(row.axes[0]) for row in figure.subfigs] == [[[[0, 19], [100, 18]]], [[[0, 60], [100, 55]]]]


def test_the_band_spans_the_seeds_without_the_luck_of_their_starts(tmp_path):
    runs = [
        logged(tmp_path / "seed0", PpoConfig(seed=0), [18.6, 18.2, 18.1]),
        logged(tmp_path / "seed1", PpoConfig(seed=1), [20.8, 20.4]),
    ]
    figure = curves_figure({"ppo": runs}, baselines)
    axes = figure.axes[0]
    np.testing.assert_allclose(drawn(axes), [[[0, 19.7], [100, 19.3]]])
    corners = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices.round(6).tolist()}
    assert corners == {(0, 19.6), (0, 19.8), (100, 19.2), (100, 19.4)}
    assert legend(figure)[0] == "ppo (2 seeds)"


def test_an_external_environment_gets_its_return_alone(tmp_path):
    run = logged(tmp_path / "run", PpoConfig(env_id="CartPole-v1"), [200, 100])
    (axes,) = curves_figure({"run": [run]}, baselines).axes
    assert drawn(axes) == [[[0, 100], [100, 200]]]
    assert len(axes.lines) == 1


def test_names_stay_text(tmp_path):
    name = r"_a$\nonsense{$b"
    figure = curves_figure({name: [logged(tmp_path / "run", PpoConfig(task=name), [19, 18])]})
    figure.savefig(io.BytesIO())  # raises if the name is read as mathematics
    assert legend(figure) == [name]


def test_missing_metrics_give_no_figure_and_damaged_ones_a_message(pipeline):
    (pipeline[0] / "metrics.jsonl").unlink()
    assert curves_figure({"clone": pipeline[:1], "bfs": []}) is None
    (pipeline[0] / "metrics.jsonl").write_text("{oops\n")
    with pytest.raises(InputError, match=r"metrics\.jsonl"):
        curves_figure({"clone": pipeline[:1]})


def add_to_rows(run, **columns):
    """Each column is a function of a row's steps. Like a learner, it leaves the first row alone."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rows[1:] = [row | {name: of(row["steps"]) for name, of in columns.items()} for row in rows[1:]]
    rows[0]["seconds"] = 0
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_main_panel_holds_every_point_of_every_run(tmp_path):
    scores = {"bc": [50, 48, 45], "dagger": [50, 30, 18.2]}
    runs = {name: [logged(tmp_path / name, ImitationConfig(), steps)] for name, steps in scores.items()}
    low, high = curves_figure(runs, baselines).axes[0].get_ylim()
    assert low < 18 < 50 < high


@pytest.mark.parametrize(
    ("x_axis", "expected"),
    [
        ("seconds", [[[0, 50], [2, 25], [4, 18.5]], [[4, 18.5], [5, 18.3], [6, 18.1]]]),
        ("labels", [[[0, 50], [300, 25], [600, 18.5]], [[600, 18.1]]]),
    ],
)
def test_fine_tuning_adds_seconds_to_its_clones_and_no_labels(pipeline, x_axis, expected):
    add_to_rows(pipeline[0], seconds=lambda steps: steps / 50, expert_labels=lambda steps: 3 * steps)
    add_to_rows(pipeline[1], seconds=lambda steps: steps / 100)
    assert drawn(curves_figure({"tuned": pipeline[1:]}, None, CurveOptions(x_axis)).axes[0]) == expected


@pytest.mark.parametrize(
    ("agents", "capacity", "features", "labels"),
    [(1, 120, "flat", [0, 100, 200]), (2, 999, "flat", [0, 200, 400]), (2, 120, "flat", None), (1, 999, "joint", None)],
)
def test_an_older_runs_labels_are_drawn_only_where_its_buffer_tells_them(tmp_path, agents, capacity, features, labels):
    config = ImitationConfig(buffer_capacity=capacity).model_copy(update={"features": features})
    run, notes = logged(tmp_path / "run", config, [50, 25, 19]), []
    add_to_rows(run, labels=lambda steps: min(agents * steps, capacity))
    figure = curves_figure({"run": [run]}, None, CurveOptions("labels", joint_features=["joint"]), notes)
    assert (figure and [x for x, _ in drawn(figure.axes[0])[0]]) == labels
    assert notes == (
        [] if labels else ["The curves leave out run, whose labels cannot be counted from what is stored."]
    )


def test_clones_with_different_settings_are_not_averaged(tmp_path):
    clones = [logged(tmp_path / f"clone{width}", ImitationConfig(width=width), [50, 20]) for width in (8, 16)]
    runs, notes = [logged(clone.with_suffix(".ppo"), FinetuneConfig(init=clone), [20, 19]) for clone in clones], []
    assert legend(curves_figure({"tuned": runs}, notes=notes)) == ["tuned (2 seeds)"]
    assert "started from runs that differ" in notes[0]


def test_failed_episodes_are_not_shifted_past_the_step_limit(tmp_path):
    runs = [logged(tmp_path / f"seed{seed}", PpoConfig(seed=seed), [50, 20]) for seed in (0, 1)]
    for metrics in (run / "metrics.jsonl" for run in runs):
        metrics.write_text(metrics.read_text().replace('"eval_solved": 1.0', '"eval_solved": 0.0', 1))
    figure = curves_figure({"first": runs[:1], "second": runs[1:]}, baselines)
    assert drawn(figure.axes[0]) == [[[0, 50], [100, 21]], [[0, 50], [100, 19]]]


def test_a_note_says_that_cloning_from_a_file_took_no_steps(tmp_path):
    run, notes = logged(tmp_path / "bc", ImitationConfig(demonstrations=tmp_path / "data.npz"), [50, 20]), []
    curves_figure({"clone": [run]}, notes=notes)
    assert notes == ["clone took no environment steps; its curve counts those of as long a live run."]
