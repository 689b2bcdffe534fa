"""Every recorded episode of the real package replays exactly."""

from tests.support.kitchens import env_of, nonzero_entries, recorded_episodes


def test_states_rewards_and_observations_are_the_real_packages():
    observations = 0
    for number, episode in enumerate(recorded_episodes()):
        env = env_of(episode)
        obs, _ = env.reset(options={"start": episode["start"]} if episode["random_start"] else None)
        agents = env.possible_agents
        assert env.snapshot() == episode["start"]
        if episode.get("obs"):
            assert [nonzero_entries(obs[agent]) for agent in agents] == episode["obs"]
        for time, step in enumerate(episode["steps"]):
            where = f"episode {number} ({episode['name']}), step {time}"
            obs, reward, terminated, truncated, info = env.step(dict(zip(agents, step["actions"], strict=True)))
            assert env.snapshot() == step["state"], where
            assert [info[agent]["sparse_reward"] for agent in agents] == step["sparse"], where
            assert [info[agent]["shaped_reward"] for agent in agents] == step["shaped"], where
            assert set(reward.values()) == {sum(step["sparse"])}, where
            assert not any(terminated.values())
            assert set(truncated.values()) == {time == len(episode["steps"]) - 1}, where
            if step.get("obs"):
                assert [nonzero_entries(obs[agent]) for agent in agents] == step["obs"], where
                assert env.observation_space(agents[0]).contains(obs[agents[0]]), where
                observations += 1
    assert len(recorded_episodes()) == 770
    assert observations > 1000
