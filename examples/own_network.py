"""PPO on CartPole with an actor-critic module of your own."""

from statistics import mean

import gymnasium
import torch
from torch import nn

from agents import PpoConfig, load_agent, train
from taxi_il import checkpoint_dir, eval_agent


class SharedTrunk(nn.Module):
    """Any module will do that has an `actor`, which gives logits, and a `critic`, which gives one value."""

    def __init__(self) -> None:
        super().__init__()
        trunk = nn.Sequential(nn.Linear(4, 32), nn.Tanh())
        self.actor = nn.Sequential(trunk, nn.Linear(32, 2))
        self.critic = nn.Sequential(trunk, nn.Linear(32, 1))


torch.manual_seed(0)
config = PpoConfig(
    env_id="CartPole-v1",
    n_timesteps=8000,
    num_envs=16,
    horizon=32,
    batch_size=128,
    n_epochs=4,
    learning_rate=0.01,
    eval_episodes=4,
    out=checkpoint_dir / "own_network",
    overwrite=True,
)
run = train(config, network=SharedTrunk())

# A checkpoint holds weights and no code, so loading takes a module to put them in.
agent = load_agent(run, network=SharedTrunk())
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
print(f"Trained: {mean(eval_agent(env, agent, num_episodes=4)):.1f}")
