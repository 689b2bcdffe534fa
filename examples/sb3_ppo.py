"""Stable-Baselines3's PPO on the batch simulator, compared with our policy and the optimum.

It needs `pip install stable-baselines3`. To train for longer: python examples/sb3_ppo.py 5000000
"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from agents import compare


class SimulatorVecEnv(VecEnv):
    """Stable-Baselines3 has its own vector API, which resets an ended episode in the same step."""

    def __init__(self, env_id, num_envs):
        self.envs = gymnasium.make_vec(env_id, num_envs, autoreset_mode="SameStep")
        super().__init__(num_envs, self.envs.single_observation_space, self.envs.single_action_space)

    def reset(self):
        obs, _ = self.envs.reset(seed=self._seeds)
        self._reset_seeds()
        return obs

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        obs, rewards, terminated, truncated, info = self.envs.step(self.actions)
        dones, infos = terminated | truncated, [{} for _ in range(self.num_envs)]
        for world in dones.nonzero()[0]:
            infos[world]["terminal_observation"] = info["final_obs"][world]
            infos[world]["TimeLimit.truncated"] = bool(truncated[world] and not terminated[world])
        return obs, rewards, dones, infos

    def close(self):
        self.envs.close()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name, value, indices=None):
        raise NotImplementedError("the worlds of a batch are not separate objects")

    def env_method(self, method_name, *args, indices=None, **kwargs):
        raise NotImplementedError("the worlds of a batch are not separate objects")

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False for _ in self._get_indices(indices)]


class NearestPassenger(BaseFeaturesExtractor):
    """The taxi's cell, and where the nearest waiting passenger is, by Manhattan distance."""

    def __init__(self, space):
        self.sizes = space.nvec.tolist()
        self.height, self.width = self.sizes[:2]
        super().__init__(space, self.height * self.width + 3 * (self.height + self.width) + 4)

    def forward(self, one_hot):
        # Stable-Baselines3 hands over a MultiDiscrete observation one-hot.
        obs = torch.stack([entry.argmax(-1) for entry in one_hot.split(self.sizes, -1)], -1)
        taxi, passengers = obs[:, :2], obs[:, 2:].unflatten(-1, (-1, 3))  # each has row, col and picked_up
        offsets = passengers[..., :2] - taxi[:, None]
        nearest = (offsets.abs().sum(-1) + 1000 * passengers[..., 2]).argmin(-1)
        down, right = offsets[torch.arange(len(obs)), nearest].T
        parts = [
            (taxi[:, 0] * self.width + taxi[:, 1], self.height * self.width),
            (taxi[:, 0] + down, self.height),
            (taxi[:, 1] + right, self.width),
            (down + self.height - 1, 2 * self.height - 1),
            (right + self.width - 1, 2 * self.width - 1),
            (down.sign() + 1, 3),
            (right.sign() + 1, 3),
        ]
        return torch.cat([torch.nn.functional.one_hot(*part) for part in parts], -1).float()


def main(steps=1_000_000, num_envs=256, episodes=200):
    envs = VecNormalize(SimulatorVecEnv("taxi_il:taxi_il/pickup3-v0", num_envs), norm_obs=False, gamma=0.9)
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=32,
        batch_size=4 * num_envs,
        n_epochs=4,
        learning_rate=lambda remaining: 3e-3 * remaining,
        gamma=0.9,
        gae_lambda=0.8,
        ent_coef=0.02,
        policy_kwargs={"features_extractor_class": NearestPassenger},
        device="cpu",
        seed=0,
    )
    model.learn(steps)
    policies = {"sb3": lambda obs: model.predict(obs, deterministic=True)[0], "ours": "pickup3"}
    print(compare(policies, task="pickup3", episodes=episodes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
