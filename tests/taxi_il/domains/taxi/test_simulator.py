import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from taxi_il import InputError, make_batch
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.utils.hardware import CPU
from tests.support.reference import domain_with, random_options

NORTH, EAST, PICKUP = 1, 2, 4


def everyone(action, batch):
    return torch.full((batch.num_envs, 1), action)


def history(batch, worlds, first_world=0):
    """What the first `worlds` show over 110 steps, with actions that depend on a world's number alone."""
    frames = [batch.reset()[:worlds].clone()]
    numbers = np.arange(first_world, first_world + batch.num_envs)
    for actions in np.random.default_rng(0).integers(5, size=(110, 97, 1)):
        frames += [part[:worlds].clone() for part in batch.step(torch.from_numpy(actions[numbers % 97]))]
    return frames


def test_a_cut_episode_shows_its_last_observation_and_restarts():
    batch = make_batch("pickup3", num_envs=32)
    start = batch.reset().clone()
    for _ in range(49):
        assert not batch.step(everyone(NORTH, batch)).ended.any()
    step = batch.step(everyone(NORTH, batch))
    assert step.ended.all() and step.truncated.all() and not step.terminated.any()
    assert (step.outcome == Outcome.OUT_OF_TIME).all()
    assert (step.final_obs[..., 0] == 0).all() and torch.equal(step.final_obs[..., 1:], start[..., 1:])
    assert (step.obs[..., 2:] != start[..., 2:]).any(-1).all()
    assert not batch.step(everyone(NORTH, batch)).ended.any()


def test_solving_on_the_last_allowed_step_terminates():
    batch = domain_with(pickup_only=True, step_limit=1).training_batch(1, CPU, 0)
    batch.starts = [Start(taxis=[[2, 3]], passengers=[[2, 3]])]
    batch.reset()
    step = batch.step(everyone(PICKUP, batch))
    assert (step.terminated.item(), step.truncated.item(), step.reward.item()) == (True, False, 99)
    assert (step.outcome.item(), step.final_obs[0, 0, -1], step.obs[0, 0, -1]) == (Outcome.SOLVED, 1, 0)


def test_a_world_does_not_depend_on_the_batch_around_it():
    small = history(make_batch("windy3", num_envs=8, seed=1), 8)
    assert all(map(torch.equal, small, history(make_batch("windy3", num_envs=100, seed=1), 8)))
    assert not torch.equal(small[0], make_batch("windy3", num_envs=8, seed=2).reset())
    domain = domain_with(num_passengers=3)
    whole, shard = domain.training_batch(8, CPU, 1), domain.training_batch(3, CPU, 1, first_world=5)
    assert all(torch.equal(one[5:], other) for one, other in zip(history(whole, 8), history(shard, 3, 5), strict=True))


def test_a_specialised_batch_equals_the_generic_one():
    worlds = SPECIALISE_FROM - 1
    generic, specialised = (history(make_batch("windy3", count), worlds) for count in (worlds, SPECIALISE_FROM))
    assert all(map(torch.equal, generic, specialised))


def test_threads_change_nothing(monkeypatch):
    finals = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        batch = make_batch("windy3", num_envs=3 * SPECIALISE_FROM + 1)
        history(batch, 0)
        finals.append(batch.latest.obs)
    assert torch.equal(*finals)


def test_resets_are_uniform_over_the_free_cells():
    domain = domain_with(num_passengers=2, domain_map="HOURGLASS")
    obs, grid = domain.training_batch(4000, CPU, 0).reset()[:, 0].numpy(), domain.task.options.domain_map
    taxi, first, first_goal, second, second_goal = (obs[:, at] * grid.width + obs[:, at + 1] for at in (0, 2, 4, 8, 10))
    for cells in (taxi, first, first_goal, second, second_goal):
        counts = np.bincount(cells, minlength=len(grid.symbols))[grid.free_cells]
        assert counts.sum() == len(cells) and chisquare(counts).pvalue > 1e-3
    assert (first != second).all() and (first_goal != second_goal).all() and (taxi == first).any()


def test_actions_are_redrawn_as_often_as_stated():
    batch = make_batch("windy3", num_envs=4000)
    batch.starts = [Start(taxis=[[3, 2]], passengers=[[0, 0], [0, 1], [0, 2]])] * batch.num_envs
    batch.reset()
    rows = batch.step(everyone(EAST, batch)).obs[:, 0, 0].numpy()
    assert chisquare(np.bincount(rows)[2:], [400, 3200, 400]).pvalue > 1e-3


@pytest.mark.parametrize(
    "actions", [torch.tensor([[0], [5]]), torch.tensor([[-1], [0]]), torch.zeros(2, 1), torch.tensor([0, 0])]
)
def test_bad_actions_are_refused(actions):
    batch = make_batch("pickup3", num_envs=2)
    batch.reset()
    with pytest.raises(InputError, match="actions must be"):
        batch.step(actions)


@pytest.mark.parametrize("num_envs", [0, 10**12])
def test_an_impossible_batch_is_refused(num_envs):
    with pytest.raises(InputError, match="num_envs"):
        make_batch("pickup3", num_envs)


@pytest.mark.parametrize("seed", range(25))
def test_invariants_hold_under_random_options_and_actions(seed):
    rng = np.random.default_rng(seed)
    domain = domain_with(**random_options(rng), step_limit=30)
    options, batch = domain.task.options, domain.training_batch(64, CPU, seed)
    batch.reset()
    for _ in range(50):
        before = batch.worlds.numpy().copy()
        step = batch.step(torch.from_numpy(rng.integers(batch.num_actions, size=(64, options.num_taxis))))
        after, goes_on = batch.worlds.numpy(), ~step.ended.numpy()
        assert not (step.terminated & step.truncated).any()
        assert ((step.outcome != Outcome.UNKNOWN) == step.ended).all()
        passengers, earlier = (worlds["passengers"][:, : options.num_passengers] for worlds in (after, before))
        left_alone = goes_on[:, None] & (earlier["carrier"] < 0)
        assert (passengers["cell"] == earlier["cell"])[left_alone].all()
        assert (passengers["carrier"] < 0)[left_alone & (earlier["cell"] == earlier["destination"])].all()
        for taxi, own in enumerate(options.taxis):
            sizes = list(observation_fields(options, taxi).values())
            obs = step.obs[:, taxi, : len(sizes)].numpy()
            assert ((obs >= 0) & (obs < sizes)).all()
            now, then, riders = after["taxis"][:, taxi], before["taxis"][:, taxi], passengers["carrier"] == taxi
            assert (passengers["cell"] == now["cell"][:, None])[riders].all()
            assert options.pickup_only or riders.sum(1).max() <= (own.max_capacity or np.inf)
            stayed = now["cell"] == then["cell"]
            stepped = (options.domain_map.neighbours[then["cell"]] == now["cell"][:, None]).any(1)
            assert (stayed | stepped)[goes_on].all() and (stayed & now["dead"])[goes_on & then["dead"]].all()
