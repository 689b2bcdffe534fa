"""DAgger on a Gymnasium environment, with a plain function as the expert."""

from statistics import mean

import gymnasium
import numpy as np

from agents import ImitationConfig, load_agent, train
from taxi_il import checkpoint_dir, eval_agent

LEFT, RIGHT = 0, 2


def push_along(obs: np.ndarray) -> int:
    """Rock the car up the hill by pushing the way that it already moves."""
    _position, velocity = obs
    return RIGHT if velocity > 0 else LEFT


config = ImitationConfig(
    env_id="MountainCar-v0",
    dagger=True,
    n_timesteps=4096,
    num_envs=8,
    horizon=128,
    eval_episodes=4,
    out=checkpoint_dir / "own_expert",
    overwrite=True,
)
run = train(config, expert=push_along)

env = gymnasium.make("MountainCar-v0")
env.reset(seed=0)
print(f"Trained: {mean(eval_agent(env, load_agent(run), num_episodes=4)):.1f}")
print(f"Expert: {mean(eval_agent(env, push_along, num_episodes=4)):.1f}")
