"""DAgger written by hand, one step at a time: the learner drives, and the expert labels every state that it visits."""

from statistics import mean

import torch

from agents import BCAgent, BfsAgent, load_agent
from buffers import ReplayBuffer
from taxi_il import checkpoint_dir, eval_agent, map_preprocess, save_model, single_taxi_v0

torch.manual_seed(0)
env = single_taxi_v0.gym_env(num_passengers=3, pickup_only=True, step_limit=50)
env.seed(0)
agent, expert = BCAgent(env), BfsAgent(env)
buffer = ReplayBuffer(capacity=10_000, batch_size=64)
print(f"Untrained: {mean(eval_agent(env, agent, num_episodes=10)):.1f}")

obs, info = env.reset()
for step in range(4000):
    expert_action = expert(obs)
    buffer.push((map_preprocess(env, obs), expert_action))
    if buffer.is_ready() and step % 8 == 0:
        agent.learner_step(*buffer.sample())
    # The expert drives at first, so that the buffer soon holds whole trips.
    obs, reward, terminated, truncated, info = env.step(expert_action if step < 3000 else agent(obs))
    if terminated or truncated:
        obs, info = env.reset()

path = save_model(agent.model, checkpoint_dir, "own_loop")
print(f"Trained: {mean(eval_agent(env, load_agent(path), num_episodes=10)):.1f}")
print(f"Expert: {mean(eval_agent(env, expert, num_episodes=10)):.1f}")
