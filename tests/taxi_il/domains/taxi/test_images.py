"""Image observations and the field of view."""

import copy
import warnings

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from agents import BCAgent, load_agent
from experts import BfsAgent
from taxi_il import InputError, eval_agent, make_batch, map_preprocess, multi_taxi_v0, save_model, single_taxi_v0
from taxi_il.core.policy import FunctionPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.evaluation.episodes import evaluate
from taxi_il.utils.hardware import CPU

PICKUP3 = {"num_passengers": 3, "pickup_only": True, "step_limit": 50}
STREETS = ["+---------+", "| : : : : |", "| : | : : |", "| : : : : |", "| : : : : |", "+---------+"]


class MeanColour(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.linear = torch.nn.Linear(3, outputs)

    def forward(self, images):
        return self.linear(images.float().mean((1, 2)))


def pixel_agent(env):
    return BCAgent(env, "pixels", network=torch.nn.ModuleDict({"actor": MeanColour(5), "critic": MeanColour(1)}))


def domain_with(**keys):
    return TaxiDomain(Task.from_definition("task", keys))


def seen(features, start, **options):
    """What taxi 0's network is given at a start."""
    env = multi_taxi_v0.parallel_env(observation_type="mixed", **options)
    return map_preprocess(env, env.reset(options={"start": start})[0], features)["taxi_0"]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (140, 226, 3)),
        ({"domain_map": "BIG_MAP"}, (185, 330, 3)),
        ({"field_of_view": 0}, (14, 25, 3)),
        ({"field_of_view": 1}, (44, 60, 3)),
        ({"field_of_view": 20}, (614, 721, 3)),
    ],
)
def test_images_have_multi_taxis_shapes(options, shape):
    env = single_taxi_v0.gym_env(observation_type="image", **options)
    image = env.reset(seed=0)[0]
    assert (image.shape, image.dtype, env.observation_space.shape) == (shape, np.uint8, shape)
    assert env.get_observation_meanings() == f"{shape[0]}x{shape[1]} RGB image"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["image", "mixed"])
def test_the_environment_passes_gymnasiums_checks_and_can_be_copied(kind):
    env = single_taxi_v0.gym_env(observation_type=kind, field_of_view=1)
    check_env(env)
    env.reset(seed=0)
    np.testing.assert_equal(copy.deepcopy(env).step(0)[0], env.step(0)[0])


def test_each_taxi_has_its_own_kind_of_observation():
    kinds, views = ["symbolic", "image", "mixed"], [None, None, 1]
    env = multi_taxi_v0.parallel_env(num_taxis=3, observation_type=kinds, field_of_view=views)
    obs, plain = env.reset(seed=0)[0], multi_taxi_v0.parallel_env(num_taxis=3).reset(seed=0)[0]
    assert all(env.observation_space(agent).contains(own) for agent, own in obs.items())
    assert (obs["taxi_1"].shape, obs["taxi_2"]["image"].shape) == ((140, 226, 3), (44, 60, 3))
    np.testing.assert_equal((obs["taxi_0"], obs["taxi_2"]["symbolic"]), (plain["taxi_0"], plain["taxi_2"]))


def test_the_image_shows_each_thing_in_its_cell():
    start = {"taxis": [[2, 3], [4, 4]], "passengers": [[2, 3]], "destinations": [[0, 2]]}
    env = multi_taxi_v0.parallel_env(num_taxis=2, observation_type="image", max_fuel=2)

    def cell(image, row, col):
        return image[16 + 16 * row :, 16 + 16 * col :][:16, :16].tolist()

    obs = env.reset(options={"start": start})[0]
    yellow, cyan, red, dim_red, white = [255, 224, 0], [0, 208, 255], [255, 38, 38], [140, 21, 21], [255, 255, 255]
    assert [cell(obs[agent], 2, 3)[4][8] for agent in env.agents] == [yellow, cyan]
    assert cell(obs["taxi_0"], 2, 3)[12][4] == red
    station = cell(obs["taxi_0"], 0, 2)
    assert (station[4][0], station[4][8], station[12][12]) == (white, [64, 112, 72], dim_red)
    obs = env.step(dict.fromkeys(env.agents, 4))[0]
    assert [cell(obs[agent], 0, 2)[12][12] for agent in env.agents] == [red, dim_red]
    own = cell(obs["taxi_0"], 2, 3)
    assert own[12][4] != red
    assert own[4].count(yellow) == 6, "half the tank is left"


def test_the_full_image_tells_all_states_apart():
    batch = make_batch("pixels3", num_envs=256)
    images, places = batch.reset().flatten(1), batch.latest.state[:, 0]
    passengers = (places[:, 2::3] * 12 + places[:, 3::3]).sort().values
    assert len({image.numpy().tobytes() for image in images}) == len(
        torch.cat([places[:, :2], passengers], 1).unique(dim=0)
    )


@pytest.mark.parametrize("features", ["pixels", "grid"])
def test_exactly_the_things_in_view_leave_a_trace(features):
    options = {"num_taxis": 2, "domain_map": STREETS, "field_of_view": 1, "can_see_other_taxi_info": True}
    far = {"taxis": [[1, 1], [3, 4]], "passengers": [[0, 4]], "destinations": [[2, 4]]}
    env = multi_taxi_v0.parallel_env(observation_type="mixed", **options)

    def view(**changes):
        return map_preprocess(env, env.reset(options={"start": far | changes})[0], features)["taxi_0"]

    for place in np.ndindex(4, 5):
        is_in_view = max(place) <= 2
        assert (view(taxis=[[1, 1], place]) != view()).any() == (is_in_view and (features, place) != ("pixels", (1, 1)))
        assert (view(passengers=[place]) != view()).any() == is_in_view
        assert (view(destinations=[place]) != view()).any() == (is_in_view and features == "pixels")


@pytest.mark.parametrize("features", ["pixels", "grid"])
def test_the_map_beyond_the_view_leaves_no_trace(features):
    rebuilt = ["+---------+", "| : : :X:F|", "| : | :X| |", "| : : :G: |", "|X:X|F: : |", "+---------+"]
    start = {"taxis": [[1, 1]], "passengers": [[0, 0]], "destinations": [[2, 2]]}

    def views(reach):
        return [seen(features, start, domain_map=rows, field_of_view=reach) for rows in (STREETS, rebuilt)]

    assert np.array_equal(*views(1))
    assert not np.array_equal(*views(2))


@pytest.mark.parametrize("features", ["pixels", "grid"])
def test_an_order_does_not_tell_of_passengers_beyond_the_view(features):
    def view(far_destination):
        start = {"taxis": [[0, 0]], "passengers": [[5, 5], [0, 1]], "destinations": [far_destination, [4, 4]]}
        return seen(features, start, num_passengers=2, pickup_order=[0, 1], field_of_view=1)

    assert np.array_equal(view([5, 5]), view([6, 6]))


def test_a_narrower_view_stays_narrow_in_the_fleets_grid():
    start = {"taxis": [[3, 3], [0, 0]], "passengers": [[3, 5]], "destinations": [[0, 1]]}
    planes = seen("grid", start, num_taxis=2, field_of_view=[1, 2])
    assert planes.shape[1:] == (5, 5)
    assert planes.sum() == planes[:, 1:-1, 1:-1].sum() > 0


def test_a_batch_gives_the_images_of_the_environment_and_of_the_features():
    domain, batch = load_domain("pixels3"), make_batch("pixels3", num_envs=8, seed=3)
    draw, expert, env = domain.features["pixels"].preprocessor(domain, CPU), BfsAgent("pixels3"), domain.environment()
    assert batch.reset().shape == (8, 1, 140, 226, 3)
    assert np.array_equal(batch.latest.obs[0, 0], env.reset(seed=3)[0])
    solved = 0
    for _ in range(30):
        step = batch.step(expert.act(expert.view(batch.latest)))
        assert torch.equal(draw(step.obs), draw(step.state))
        assert torch.equal(step.final_obs[step.ended], draw(step.final_state[step.ended]))
        solved += step.terminated.sum()
    assert solved >= 8
    with pytest.raises(InputError, match="true state"):
        expert.act(step.obs)


def test_a_view_serves_maps_of_any_size():
    keys = {"observation_type": "image", "random_maps": {"count": 3}, "step_limit": 9}
    domain = domain_with(field_of_view=2, **keys)
    batch = domain.observed_batch(12, CPU, seed=0)
    for image, row in zip(batch.reset()[:, 0], batch.latest.state[:, 0].tolist(), strict=True):
        env = single_taxi_v0.gym_env(**domain.task.variants[row[-1]].keywords())
        start = {"taxis": [row[:2]], "passengers": [row[2:4]], "destinations": [row[4:6]]}
        assert np.array_equal(image, env.reset(options={"start": start})[0])
    with pytest.raises(InputError, match="images of one shape"):
        (domain := domain_with(**keys)).features["pixels"].preprocessor(domain, CPU)


def test_images_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(InputError, match="lower num_envs"):
        domain_with(observation_type="image", field_of_view=1000).observed_batch(4000, CPU, seed=0)
    with pytest.raises(InputError, match="lower field_of_view"):
        single_taxi_v0.gym_env(observation_type="image", field_of_view=10**6)


@pytest.mark.parametrize("kind", ["image", "mixed"])
def test_an_agent_plays_from_the_environments_own_observation(kind):
    env = single_taxi_v0.gym_env(observation_type=kind, **PICKUP3)
    agent, obs = pixel_agent("pixels3"), env.reset(seed=0)[0]
    image = obs if kind == "image" else obs["image"]
    assert np.array_equal(map_preprocess(env, obs), image)
    assert agent(obs) == agent.model.actor(torch.from_numpy(image)[None]).argmax()
    assert len(eval_agent(env, agent, num_episodes=2)) == 2
    with pytest.raises(InputError, match=r"images are uint8 \[140, 226, 3\]"):
        agent(image[:50])


def test_a_policy_keeps_its_view_in_environments_of_every_kind(tmp_path):
    stored = save_model(BCAgent("search3").model, tmp_path, "planes")
    plain = single_taxi_v0.gym_env(initial_seed=0, **PICKUP3)
    cropped = single_taxi_v0.gym_env(initial_seed=0, observation_type="image", field_of_view=2, **PICKUP3)
    agents = [load_agent(stored, env=env) for env in (plain, cropped)]
    planes = [
        agent.preprocess(torch.from_numpy(agent.codec.encode(env.reset()[0]))[None])
        for agent, env in zip(agents, (plain, cropped), strict=True)
    ]
    assert torch.equal(*planes)
    assert planes[0].shape[-2:] == (5, 5)
    assert len(eval_agent(cropped, agents[1], num_episodes=1)) == 1
    with pytest.raises(InputError, match="an image does not hold"):
        eval_agent(cropped, load_agent(stored), num_episodes=1)


def test_a_function_is_handed_what_the_environment_would_give():
    domain, handed = load_domain("pixels3"), []
    evaluate(FunctionPolicy(domain.codec, lambda obs: handed.append(obs) or 0), domain, 1, seed=0)
    env = domain.environment()
    env.seed(0)
    eval_agent(env, lambda obs: handed.append(obs) or 0, num_episodes=1)
    assert handed[0].shape == (140, 226, 3)
    assert np.array_equal(handed[:50], handed[50:])


@pytest.mark.parametrize("task", ["pixels3", "search3"])
def test_teachers_read_the_true_state(task):
    steps = [evaluate(BfsAgent(name), load_domain(name), 50, seed=0).steps for name in (task, "pickup3")]
    assert np.array_equal(*steps)


@pytest.mark.parametrize("num_taxis", [1, 2])
def test_a_teacher_made_from_an_environment_reads_its_state(num_taxis):
    options = PICKUP3 | {"num_taxis": num_taxis, "observation_type": "image", "field_of_view": 1}
    env = (single_taxi_v0.gym_env if num_taxis == 1 else multi_taxi_v0.parallel_env)(**options)
    expert, first = BfsAgent(env), env.reset(seed=0)[0]
    assert min(eval_agent(env, expert, num_episodes=3)) > 200
    env.reset(seed=1)
    with pytest.raises(InputError, match="latest observation"):
        expert(first)


def test_whatever_sees_past_the_view_gets_a_warning():
    domain = load_domain("search3")
    for features in ("symbolic", "routes", "flat", "fleet"):
        with pytest.warns(UserWarning, match=f"{features} features see the whole map"):
            domain.features[features].preprocessor(domain, CPU)
    with pytest.warns(UserWarning, match="symbolic observations show the whole map"):
        single_taxi_v0.gym_env(field_of_view=2)
    with warnings.catch_warnings(action="error"):
        assert domain.features[domain.features.default].preprocessor(domain, CPU).shape[1:] == (5, 5)
        assert domain.features["pixels"].preprocessor(domain, CPU).shape == (74, 94, 3)
