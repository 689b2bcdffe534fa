"""The real window, on a virtual screen."""

import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import ImageGrab

from scripts import play

ROOT = Path(__file__).parents[3]
needs_pygame = pytest.mark.skipif(not find_spec("pygame"), reason="needs the play extra")


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs the programs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1000x800x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def environment(**more):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    return {name: value for name, value in os.environ.items() if name not in hidden} | more


@needs_pygame
def test_real_keys_move_the_cook_and_a_closed_window_keeps_the_episode(display, tmp_path):
    minari = pytest.importorskip("minari", reason="needs the play extra")
    own = environment(DISPLAY=display)
    flags = ["--task", "cramped_room", "--partner", "random", "--no-real-time", "--record", str(tmp_path)]

    def wait_for(condition):
        end = time.monotonic() + 180
        while not condition(ImageGrab.grab(xdisplay=display)):
            assert game.poll() is None and time.monotonic() < end
            time.sleep(0.2)

    def saved():
        return (tmp_path / "data").exists() and minari.MinariDataset(tmp_path / "data").total_steps

    with subprocess.Popen([sys.executable, "-m", "scripts.play", *flags], cwd=ROOT, env=own) as game:
        try:
            wait_for(lambda screen: len(screen.getcolors(10**6)) > 100)
            start = ImageGrab.grab(xdisplay=display)
            # Without a window manager, keys go to the window under the pointer, which starts in the middle.
            keys = ["Up", "z", "Left", "space", "period", "Right", "Down"]
            subprocess.run(["xdotool", "key", "--delay", "0", *keys], env=own, check=True)
            wait_for(lambda screen: saved() == 6 and screen != start)
            game.terminate()  # SDL turns this into the event of a closed window
            assert game.wait(60) == 0
        finally:
            game.kill()
    (episode,) = minari.MinariDataset(tmp_path / "data").iterate_episodes()
    assert episode.actions[:, 0].tolist() == [0, 3, 5, 4, 2, 1]


@needs_pygame
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_says_so_in_a_line():
    command = [sys.executable, "-m", "scripts.play"]
    result = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("error: there is no display")


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(SystemExit, match=r'^error: .*pip install "taxi-il\[play\]"$'):
        play.main([])
