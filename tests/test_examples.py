import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


# Each bar is well clear of what an untrained network earns, and of what the example reaches.
@pytest.mark.parametrize(("name", "least_return"), [("own_loop", 50), ("own_network", 100), ("own_expert", -170)])
def test_an_example_learns_and_saves_under_the_current_directory(name, least_return, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    returns = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert float(returns["Trained"]) >= least_return
    assert [path.stem for path in (tmp_path / "checkpoints").iterdir()] == [name]
