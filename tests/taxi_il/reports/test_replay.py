import pytest
from PIL import Image

from agents.evaluation.lineup import line_up
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.drawing import draw_picture
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.evaluation.comparison import NamedPolicy
from taxi_il.evaluation.config import PlayConfig
from taxi_il.reports.gif import write_gif
from taxi_il.reports.replay import Replay
from taxi_il.utils.hardware import CPU
from tests.support.watched import CORRIDOR


def test_a_replay_is_the_episode_that_was_scored_wind_and_all():
    lineup = line_up(PlayConfig(policies=("bfs",), task="windy3", device="cpu"))
    scored = lineup.compare(6).episodes["bfs"]
    for number, (steps, total) in enumerate(zip(scored.steps, scored.returns, strict=True)):
        played = Replay(lineup.policies[0], lineup.domain, number, lineup.seed, CPU, "ansi")
        assert played.progress(999) == f"step {steps}, return {total:g}"
        assert (played.verdict(steps - 1), played.verdict(steps)) == ("", "solved")


def test_each_episode_is_drawn_as_its_own_variant_and_one_gif_holds_them_all(tmp_path):
    mix = [{"domain_map": CORRIDOR}, {"domain_map": "SMALL_MAP", "num_passengers": 2}]
    domain = TaxiDomain(Task.from_definition("mixed", {"mix": mix, "step_limit": 1}))
    named = NamedPolicy("random", RandomPolicy(domain.codec))
    replays = [Replay(named, domain, number, 0, CPU, "rgb_array") for number in range(8)]
    replays.sort(key=lambda played: played.picture(0).height)
    shapes = {
        (len(played.recording.scenes[0].passengers), played.recording.scenes[0].options.domain_map.height)
        for played in replays
    }
    assert shapes == {(1, 1), (2, 5)}
    write_gif(tmp_path / "mixed.gif", [("small", replays[:1]), ("large", replays[-1:])])
    with Image.open(tmp_path / "mixed.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 250)
        assert gif.height > replays[-1].picture(0).height
        assert min(gif.convert("RGB").getpixel((0, gif.height - 1))) > 240


def test_a_taxis_old_moves_fade_from_its_picture():
    domain = TaxiDomain(Task.from_definition("long", {"step_limit": 60}))
    played = Replay(NamedPolicy("random", RandomPolicy(domain.codec)), domain, 0, 0, CPU, "rgb_array")
    scenes = played.recording.scenes
    assert played.picture(60) == draw_picture(scenes[-1], scenes[-6:]) != draw_picture(scenes[-1], scenes)


def test_the_real_multi_taxi_is_drawn_like_the_simulator():
    pytest.importorskip("multi_taxi", reason="multi-taxi is not installed")

    def scenes(backend):
        lineup = line_up(PlayConfig(policies=("bfs",), task="fuel3", backend=backend, device="cpu"))
        return Replay(lineup.policies[0], lineup.domain, 3, lineup.seed, CPU, "ansi").recording.scenes

    assert scenes("multi_taxi") == scenes("simulator")
