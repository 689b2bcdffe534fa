"""What the actor and the critic see, what PPO is paid, and the shipped policies."""

import json
from collections import Counter

import numpy as np
import pytest
import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.agent import Agent
from agents.experiment.planning import plan_experiments
from agents.experiment.presets import tuned_settings
from agents.networks.actor_critic import Architecture
from agents.training import build_learner
from experts.registry import make_expert
from taxi_il import InputError, eval_agent, hanabi_v0, map_preprocess
from taxi_il.domains.hanabi.domain import Hanabi
from taxi_il.domains.hanabi.features import CARD_SIZE, TABLE_SIZE
from taxi_il.domains.hanabi.hint_features import HINT_SIZE
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.cluster import Cluster
from taxi_il.training.locations import pretrained_runs

CPU = torch.device("cpu")


def midgame(domain, moves):
    batch, teacher = domain.training_batch(32, CPU, seed=0), make_expert(domain, "rule_based", CPU)
    batch.reset()
    for _ in range(moves):
        batch.step(teacher.act(batch.latest.obs))
    return batch


@pytest.mark.parametrize("features", ["beliefs", "flat"])
@torch.no_grad()
def test_only_the_critic_sees_a_players_own_cards(features):
    torch.manual_seed(0)
    domain = Hanabi()
    agent, teacher = Agent(domain, Architecture(features=features), CPU), make_expert(domain, "rule_based", CPU)

    def view_of_player_1(swaps_cards):
        batch = midgame(domain, moves=20)
        worlds = batch.worlds.numpy()
        if swaps_cards:  # the newest with the deck's last
            worlds["hands"][:, 1, 4], worlds["deck"][:, 49] = worlds["deck"][:, 49], worlds["hands"][:, 1, 4].copy()
        step = batch.step(torch.full((32, 2), 5))
        going_on, seen = ~step.ended, agent.preprocess(step.obs[:, 1:])
        actor = seen, agent.model.distribution(seen).log_probs, teacher.best_actions(step.obs[:, 1:])
        value = agent.model.value(seen, step.state[:, 1:])[:, 0]
        return [part[going_on] for part in (*actor, value, torch.from_numpy(worlds["hands"][:, 1, 4]))]

    (*actor, value, card), (*actor_after, value_after, card_after) = view_of_player_1(False), view_of_player_1(True)
    assert actor[0].any(-1).all()
    assert all(map(torch.equal, actor, actor_after))
    assert (card != card_after).sum() > 20
    assert torch.equal(value != value_after, card != card_after)


@pytest.mark.parametrize("players", [2, 4])
def test_the_beliefs_match_a_plain_count_of_the_cards(players):
    domain = Hanabi(players=players)
    batch, hand_size = midgame(domain, moves=35), domain.settings.hand_size
    features = domain.features["beliefs"].preprocessor(domain, CPU)(batch.latest.obs)
    for index, world in enumerate(batch.worlds.numpy().view(np.recarray)):
        seat, seen = world.turn, features[index, world.turn]
        unseen = Counter([*world.deck[world.dealt :].tolist(), *world.hands[seat, :hand_size].tolist()])
        for slot, card in enumerate(seen[TABLE_SIZE:].split(CARD_SIZE)[:hand_size]):
            possible = [kind for kind in unseen.elements() if int(world.knowledge[seat, slot]) >> kind & 1]
            playable = np.mean([kind % 5 == world.fireworks[kind // 5] for kind in possible])
            ranks = np.bincount(np.array(possible) % 5, minlength=5) / len(possible)
            assert card[[0, -5, -4, -3, -2, -1]].tolist() == pytest.approx([playable, *ranks])
        hints = seen[TABLE_SIZE + players * hand_size * CARD_SIZE :].view(-1, HINT_SIZE)
        assert torch.equal(hints.any(1), batch.latest.action_mask[index, seat, 2 * hand_size :])
        assert features[index].any(1).sum() == 1


def test_ppos_rollout_is_paid_the_score_of_every_players_turn(tmp_path):
    config = PpoConfig(task="hanabi", num_envs=16, horizon=30, out=tmp_path, device="cpu")
    learner = build_learner(plan_experiments(config)[0], CPU, Cluster())
    learner.model.load_state_dict(load_agent("hanabi").model.state_dict())
    torch.manual_seed(0)
    learner.collect()
    rewards, going_on = learner.rollout.rewards[..., 0], ~learner.rollout.ended.any(0)
    assert going_on.sum() > 12
    assert rewards.sum(0)[going_on].tolist() == learner.env.worlds.numpy()["score"][going_on].tolist()
    assert min(rewards[0::2].sum(), rewards[1::2].sum()) > 30
    assert learner.rollout.alive.all()


def test_three_players_learn_from_the_teacher(tmp_path):
    (tmp_path / "three.toml").write_text('domain = "hanabi"\nplayers = 3\n')
    shared = {"task": str(tmp_path / "three.toml"), "eval_episodes": 50, "threads": 1, "device": "cpu"}
    clone = train(
        ImitationConfig(**shared, dagger=True, n_timesteps=20_000, num_envs=64, horizon=64, out=tmp_path / "clone")
    )
    tuned = train(FinetuneConfig(**shared, init=clone, n_timesteps=4096, num_envs=64, out=tmp_path / "tuned"))
    agent = load_agent(tuned)
    assert evaluate(agent, agent.domain, 100, seed=0).returns.mean() > 15


@pytest.mark.parametrize(("task", "least"), [("hanabi", 23), ("hanabi_small", 7.5)])
def test_a_shipped_policy_beats_its_teacher(task, least):
    domain = load_domain(task)
    ours, teachers = (
        evaluate(policy, domain, 1000, seed=0).returns
        for policy in (load_agent(task), make_expert(domain, "rule_based", CPU))
    )
    assert ours.mean() > least
    assert (ours - teachers).mean() > 2 * (ours - teachers).std() / np.sqrt(len(ours))


@pytest.mark.parametrize("task", Hanabi.tasks)
def test_a_shipped_policy_is_small_and_was_made_with_the_defaults(task):
    run, domain = pretrained_runs()[task], load_domain(task)
    assert sum(file.stat().st_size for file in run.iterdir()) < 1_000_000
    for name, config in (("params.json", FinetuneConfig()), ("dagger-params.json", ImitationConfig())):
        stored = json.loads((run / name).read_text())
        # Cloning is evaluated more often by default, which changes no gradient step.
        assert {key for key, value in tuned_settings(domain, config).items() if stored[key] != value} <= {"eval_every"}


def test_the_shipped_agent_plays_the_environment():
    game, agent, score = hanabi_v0.env(), load_agent("hanabi"), 0
    game.reset(seed=0)
    agent.reset()
    assert map_preprocess(game, {"player_0": game.observe("player_0")})["player_0"].shape == agent.preprocess.shape
    for name in game.agent_iter():
        obs, reward, terminated, _, _ = game.last()
        score += reward * (name == "player_0")
        game.step(None if terminated else agent({name: obs})[name])
    assert score == game.world.record.score > 16
    assert 20 < np.mean(eval_agent(game, agent, num_episodes=10)) <= 25


def test_a_policy_refuses_another_game_with_rows_of_the_same_length():
    with pytest.raises(InputError, match="differs in its max_information_tokens"):
        load_agent("hanabi", env=hanabi_v0.env(max_information_tokens=7, max_life_tokens=4))
