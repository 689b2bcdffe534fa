"""Logs of trips: reading them, and keeping their days apart."""

import pytest

from agents import compare
from taxi_il import InputError
from taxi_il.domains.registry import load_domain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.waits import requests_of
from taxi_il.domains.taxi.world import trips
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.hardware import CPU

HEADER = "step,row,col,to_row,to_col"
CLEAN = f"{HEADER},day\n3,3,3,2,2,1\n0,2,2,3,3,2\n5,4,1,2,9,2\n"


def task_with(folder, log, more=""):
    (folder / "log.csv").write_bytes(log.encode())
    task = 'num_taxis = 6\nmax_capacity = 1\ndomain_map = "BIG_MAP"\nstep_limit = 240\n[demand]\ntrips = "log.csv"\n'
    (folder / "task.toml").write_text(task + more)
    return load_domain(folder / "task.toml")


def log_of_days(count):
    """Each day has one trip, at the step of its own number. The rows are out of order."""
    return f"day,{HEADER}\n" + "".join(f"{day},{day},3,3,4,4\n" for day in reversed(range(count)))


def days_in(batch):
    batch.reset()
    return [int(requests["step"][0]) for requests in requests_of(batch.worlds.numpy())]


@pytest.mark.parametrize(
    "log",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(";9;", ";9,00;"),
        "\n" + CLEAN.upper().replace(",", "\t").replace("\n", "\t\n\t\t\t\n"),
        CLEAN.replace(",", ", ").replace("to_row", '"To Row"').replace("\n5", '\n"5.0"'),
        f"day,{HEADER}\n2024-03-08 23:00,3,3,3,2,2\n2024-03-09 8:00,0,2,2,3,3\n2024-03-09T09:30:00,5,4,1,2,9",
        f'note,day,{HEADER}\n"a, b",Mon,3,3,3,2,2\n,Tue,0,2,2,3,3\n,tue,5,4,1,2,9',
    ],
)
def test_a_log_reads_as_spreadsheets_save_it(tmp_path, log):
    assert task_with(tmp_path, log).task == task_with(tmp_path, CLEAN).task


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("", "holds no trips"),
        ("3,3,3,2,2\n", "row 1: the header lacks step"),
        (f'{HEADER},note\n3,3,3,2,2,"a\n4,3,3,2,2,b\n', "row 2: .*a quote that is not closed"),
        (f"{HEADER},Pickup Date\n3,3,3,2,2,2024-03-09\n", "if pickup_date tells the days apart, call it day"),
        (f"{HEADER},row\n", "has row twice"),
        (f"{CLEAN}\n1,3,3,2\n", "row 6: to_col is empty"),
        (f"{CLEAN}1.5,3,3,2,2,1\n", "row 5: step should be a whole number"),
        (f"{HEADER}\n1.000,3,3,2,2\n", "row 2: step should be a whole number"),
        (f"{CLEAN}240,3,3,2,2,1\n", "row 5: step 240 is outside a day"),
        (f"{CLEAN}1,0,0,2,2,1\n", r"row 5: \(0, 0\) is not a free cell"),
        (f"{CLEAN}1,2,2,2,2,1\n", "row 5: the trip ends where it begins"),
    ],
)
def test_a_bad_row_is_named_by_its_number(tmp_path, log, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        task_with(tmp_path, log)


def test_too_long_a_log_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(trips, "MAX_TRIPS", 4)
    with pytest.raises(InputError, match="more than 4 trips"):
        task_with(tmp_path, log_of_days(5))


def test_training_validation_and_testing_have_their_own_days(tmp_path):
    stored = task_with(tmp_path, log_of_days(10)).definition()
    (tmp_path / "log.csv").unlink()
    domain = TaxiDomain.from_definition("stored", stored)
    played = {own: days_in(domain.evaluation_batch(range(1, 5), CPU, seed_for(own, 0))) for own in Purpose}
    assert played[Purpose.VALIDATION] == played[Purpose.VERDICT] == [7, 6, 7, 6]
    assert played[Purpose.TEST] == [9, 8, 9, 8] and domain.traits.test_episodes == 2
    for seed in (0, seed_for(Purpose.TRAINING, 0)):
        assert set(days_in(domain.training_batch(100, CPU, seed))) == set(range(6))


def test_a_log_without_days_is_cut_into_them(tmp_path):
    domain = task_with(tmp_path, f"{HEADER}\n7,3,3,4,4\n248,3,3,4,4\n489,3,3,4,4\n")
    assert days_in(domain.evaluation_batch(range(1), CPU, seed_for(Purpose.TEST, 0))) == [9]


def test_one_day_can_be_scored_but_trained_on_only_if_nothing_is_to_be_held_out(tmp_path):
    domain, seed = task_with(tmp_path, log_of_days(1)), seed_for(Purpose.TRAINING, 0)
    assert days_in(domain.evaluation_batch(range(1), CPU, seed_for(Purpose.TEST, 0))) == [0]
    with pytest.raises(InputError, match="needs 3, not 1"):
        domain.training_batch(1, CPU, seed)
    assert days_in(task_with(tmp_path, log_of_days(1), "held_out = 0").training_batch(1, CPU, seed)) == [0]


def test_a_table_says_when_it_repeats_the_test_days(tmp_path):
    task_with(tmp_path, log_of_days(10))
    once, twice = (str(compare("bfs", tmp_path / "task.toml", episodes=count)) for count in (2, 4))
    assert "replay 2 days of a log" in twice and "replay" not in once


def test_somebody_must_call_within_the_day(tmp_path):
    (tmp_path / "late.toml").write_text("step_limit = 240\n[demand]\nperiods = [{ start = 300, rate = 1 }]")
    with pytest.raises(InputError, match="within a day, whose steps are 0 to 239"):
        load_domain(tmp_path / "late.toml")
