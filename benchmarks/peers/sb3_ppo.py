"""Stable-Baselines3's PPO steps per second. Run by benchmarks/compare.py, in an environment that has it."""

import json
import sys
import time

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env


def pickup3() -> gymnasium.Env:
    from multi_taxi import single_taxi_v0

    return gymnasium.wrappers.TimeLimit(single_taxi_v0.gym_env(num_passengers=3, pickup_only=True), 50)


def main(env_id: str, num_envs: int, horizon: int, batch_size: int, n_epochs: int, iterations: int) -> None:
    env = make_vec_env(pickup3 if env_id == "pickup3" else env_id, num_envs, seed=0)
    model = PPO("MlpPolicy", env, n_steps=horizon, batch_size=batch_size, n_epochs=n_epochs, device="cpu", seed=0)
    model.learn(num_envs * horizon)
    began = time.perf_counter()
    model.learn(iterations * num_envs * horizon, reset_num_timesteps=False)
    print(json.dumps(iterations * num_envs * horizon / (time.perf_counter() - began)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
