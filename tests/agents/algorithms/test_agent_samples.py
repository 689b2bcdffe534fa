"""PPO whose sample is one agent's step."""

import pytest
import torch

from agents import PpoConfig
from agents.algorithms.sample_unit import samples_in_a_step
from taxi_il import InputError
from taxi_il.domains import registry
from taxi_il.utils.hardware import CPU
from tests.support.learners import learner_for
from tests.support.toy_domains import Cards, CardsByWorld

pytestmark = pytest.mark.filterwarnings("ignore:batch_size is cut")


@pytest.fixture
def learner(monkeypatch, tmp_path):
    monkeypatch.setitem(registry.DOMAINS, "cards", Cards)

    def make(players, **settings):
        (tmp_path / "some.toml").write_text(f'domain = "cards"\nplayers = {players}\nstep_limit = 2')
        usual = {"num_envs": 1, "horizon": 4, "batch_size": 1000, "width": 16, "scale_rewards": False, "device": "cpu"}
        return learner_for(PpoConfig(task=str(tmp_path / "some.toml"), out=tmp_path / "run", **usual | settings), CPU)

    return make


def test_one_world_of_ten_thousand_agents_is_cut_into_minibatches_and_learned(learner):
    ppo = learner(10_000, horizon=2, gamma=0.5, learning_rate=0.02, entropy_coef=0.0)
    minibatches = ppo._shuffled_minibatches()
    assert [len(picks) for picks in minibatches] == [1000] * 20
    assert torch.equal(torch.cat(minibatches).sort().values, torch.arange(20_000))
    for iteration in range(4):
        ppo.iterate(iteration, 4)
    ppo.env.reset()
    returns = sum(ppo.env.step(ppo.agent.act(ppo.env.latest.obs)).reward.clone() for _ in range(2))
    assert returns.tolist() == [[1] * 10_000]


@pytest.mark.parametrize("threshold", [0.0, 1e-9])
def test_advantages_and_the_loss_on_all_samples_are_those_of_whole_worlds(learner, threshold):
    def played(agent_samples):
        ppo = learner(5, num_envs=3, batch_size=12, agent_samples=agent_samples, choice_threshold=threshold)
        ppo.iterate(0, 1)
        return ppo

    agents, worlds = played(True), played(False)
    torch.testing.assert_close([agents.advantages, agents.returns], [worlds.advantages, worlds.returns])
    agents.model.load_state_dict(worlds.model.state_dict())
    torch.testing.assert_close(agents.losses(torch.arange(60), True), worlds.losses(torch.arange(12), True))


def test_each_agent_has_its_own_choices(learner):
    """Untrained, an even player strays from its best of three actions 2 times in 3, and an odd one 3 times in 4."""
    ppo = learner(
        4, num_envs=2, batch_size=20, choice_threshold=0.7, gamma=1.0, gae_lambda=0.0, normalize_advantages=False
    )
    assert ppo.iterate(0, 1)["choice_fraction"] == 20 / 32
    assert sorted(torch.cat(ppo._shuffled_minibatches()).tolist()) == [*range(8), *range(9, 32, 2)]
    assert (ppo.values[1:] != 0).all(0).tolist() == [[False, True, False, True]] * 2


@pytest.mark.parametrize(
    ("domain", "settings", "reason"),
    [
        (lambda: registry.load_domain("fleet4"), {"features": "fleet"}, "chooses for all agents together"),
        (lambda: type("Team", (Cards,), {"shares_reward": True})(), {"features": "flat"}, "critic pools their values"),
        (Cards, {"features": "flat", "memory": 8}, "memory replays sequences of whole worlds"),
    ],
)
def test_where_it_cannot_work_it_is_off_by_default_and_refused_if_asked_for(domain, settings, reason):
    assert samples_in_a_step(PpoConfig(**settings), domain()) == 1
    with pytest.raises(InputError, match=reason):
        samples_in_a_step(PpoConfig(agent_samples=True, **settings), domain())


@pytest.mark.parametrize(
    ("kind", "asked", "expected"),
    [(Cards, None, 3), (Cards, False, 1), (CardsByWorld, None, 1), (CardsByWorld, True, 3)],
)
def test_it_is_the_default_only_where_players_are_observed_one_at_a_time(kind, asked, expected):
    assert samples_in_a_step(PpoConfig(features="flat", agent_samples=asked), kind()) == expected
