import base64
import re
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image

from scripts import evaluate, watch
from taxi_il import mapf_v0
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.drawing import fleet_picture
from taxi_il.domains.mapf.rules import RIGHT, WAIT
from taxi_il.utils.hardware import CPU


@pytest.fixture
def recording():
    """One robot waits on its goal, one waits throughout, and one moves once."""
    start = {"agents": [[0, 0], [1, 0], [1, 2]], "goals": [[0, 0], [0, 2], [0, 3]]}
    task = Mapf(maps=[[".#..", "...."]], start=start, on_target="nothing")
    batch, recording = task.evaluation_batch(range(1), CPU, seed=0), task.recording("ansi")
    batch.reset()
    recording.keep(batch.latest, batch)
    for _ in range(4):
        recording.keep(batch.step(torch.tensor([[WAIT, WAIT, RIGHT]])), batch)
    return recording


def test_text_tells_what_each_robot_does(recording):
    assert recording.text(1, False).splitlines()[1:3] == ["|* ##. . |", "|x     o |"]


def test_congestion_is_the_share_of_steps_spent_waiting_short_of_a_goal(recording):
    np.testing.assert_array_equal(recording.congestion(), [[0, 0, 0, 0], [1, 0, 0, 0.75]])
    jammed, clear = (recording.overview().getpixel((x, 36)) for x in (12, 36))
    assert (jammed[0] > 4 * jammed[1], clear) == (True, (255, 255, 255))


@pytest.mark.parametrize("side", [30, 340])
def test_each_of_hundreds_of_robots_has_pixels_of_its_own(side):
    cells = np.random.default_rng(0).choice(side * side, (2, 300), replace=False)
    places = np.stack([*np.divmod(cells[0], side), *np.divmod(cells[1], side)], 1)
    pixels = np.asarray(fleet_picture(np.full((side, side), "."), places), int)
    size = pixels.shape[1] // side
    is_blue = (pixels[..., 2] - pixels[..., 0] > 100)[: side * size].reshape(side, size, side, size)
    assert np.flatnonzero(is_blue.sum((1, 3)) >= max(size * size // 4, 4)).tolist() == sorted(cells[0])


def test_an_environment_renders():
    text, picture = (mapf_v0.parallel_env(["..#"], 2, render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(), picture.reset()
    assert "|o o ##|" in text.render()
    assert picture.render().shape[2] == 3


def test_watch_makes_a_gif_and_the_report_has_a_map_of_congestion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hall.toml").write_text('domain = "mapf"\nmap = ["....", ".#.."]\nnum_agents = 6\nstep_limit = 9')
    flags = ["--task", "hall.toml", "--device", "cpu"]
    watch.main(["pibt", *flags, "--gif", "hall.gif"])
    assert Image.open("hall.gif").n_frames == 10
    evaluate.main(["pibt", *flags, "--episodes", "2", "--report"])
    pictures = (tmp_path / "report/report.html").read_text().partition("map of congestion")[2]
    pixels = np.asarray(Image.open(BytesIO(base64.b64decode(re.findall('base64,([^"]+)', pictures)[-1]))), int)
    assert (pixels[..., 0] - pixels[..., 1] > 50).any()
