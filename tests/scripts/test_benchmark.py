"""The benchmark's output. Its figures are for people to judge, so no test holds them to a speed."""

import json

import pytest
from PIL import Image

from scripts.benchmark import main
from taxi_il.reports.speed import Speeds, SpeedTable


@pytest.mark.filterwarnings("error:batch_size")  # the benchmark chooses it, so its user could not act on a warning
def test_it_gives_a_table_json_and_a_plot(tmp_path, capsys):
    files = ["--json", str(tmp_path / "speed.json"), "--plot", str(tmp_path / "speed.png")]
    main(["--num-envs", "1", "8", "--seconds", "0.01", "--device", "cpu", *files])
    batches = json.loads((tmp_path / "speed.json").read_text())["batches"]
    assert [batch["num_envs"] for batch in batches] == [1, 8]
    assert all(batch[name] > 0 for batch in batches for name in ("simulator", "expert", "dagger", "ppo"))
    counts = json.loads((tmp_path / "speed.json").read_text())["counts"]
    assert counts["calls_per_step"] > counts["waits_per_step"] > counts["waits_in_rollout"] == 0
    assert "pickup3 on CPU" in capsys.readouterr().out
    assert Image.open(tmp_path / "speed.png").format == "PNG"


def test_ratios_and_shares_follow_from_the_rates():
    table = SpeedTable(
        "mine", "CPU", "multi-taxi", 2000, 50_000, [Speeds(64, 1e6, 5e5, 1e4, 2e4, 2000)], None, setup_seconds=1
    )
    assert "500x" in table.text()
    assert "3.0%, 2.0%" in table.text()
    assert "ours is 25x" in table.text()
    assert table.as_json()["multi_taxi"] == 2000
