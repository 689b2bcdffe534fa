"""Small tasks, runs and external environments for the tests of evaluation and reports."""

import json
from typing import ClassVar

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from agents import ImitationConfig, train

CORRIDOR = ["+---------+", "| : : : : |", "+---------+"]
SLOW_FOR_BFS = {"taxis": [[0, 1]], "passengers": [[0, 2], [0, 0], [0, 4]]}
"""Nearest-first goes east before west, and takes 10 steps. Going west first takes 8."""
EASY = {"taxis": [[0, 0]], "passengers": [[0, 1], [0, 2], [0, 3]]}
"""6 steps, for both."""
COUNTDOWN, BLIND_COUNTDOWN = f"{__name__}:Countdown-v0", f"{__name__}:BlindCountdown-v0"
PAIR = f"{__name__}:parallel_env"


def write_task(path, **changes):
    settings = {"num_passengers": 3, "pickup_only": True, "domain_map": CORRIDOR, "step_limit": 20} | changes
    values = {key: json.dumps(value).replace('": ', '" = ') for key, value in settings.items()}
    path.write_text("".join(f"{key} = {value}\n" for key, value in values.items()))
    return str(path)


def write_starts(path, *starts):
    path.write_text(json.dumps(starts))
    return str(path)


def tiny_run(kind=ImitationConfig, **settings):
    budget = {"n_timesteps": 64, "num_envs": 4, "horizon": 8, "batch_size": 32, "eval_every": 32, "eval_episodes": 8}
    extra = {"updates_per_iteration": 1, "width": 8} if kind is ImitationConfig else {"n_epochs": 1}
    return train(kind(**budget | extra | {"device": "cpu"} | settings))


class Countdown(gymnasium.Env):
    """Pays 1 a step, and lasts 1 step or 100, as its seed falls. Its picture fades from blue as it goes."""

    metadata: ClassVar = {"render_modes": ["ansi", "rgb_array"], "render_fps": 50}
    observation_space, action_space = gymnasium.spaces.Box(0, 100, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.choice([1, 100]))
        return np.float32([self.left]), {}

    def step(self, action):
        self.left -= 1
        return np.float32([self.left]), 1.0, self.left == 0, False, {}

    def render(self):
        if self.render_mode == "ansi":
            return f"\x1b[31m{self.left} left\x1b[0m\n"
        return np.full((30, 40, 3), (0, 0, 2 * self.left), np.uint8)


class BlindCountdown(Countdown):
    metadata: ClassVar = {"render_modes": []}


class Pair(ParallelEnv):
    """Two agents in one `Countdown`."""

    metadata = Countdown.metadata

    def __init__(self, render_mode=None):
        self.possible_agents, self._clock = ["a", "b"], Countdown(render_mode)

    def observation_space(self, agent):
        return Countdown.observation_space

    def action_space(self, agent):
        return Countdown.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return tuple(dict.fromkeys(self.agents, part) for part in self._clock.reset(seed=seed))

    def step(self, actions):
        return tuple(dict.fromkeys(self.agents, part) for part in self._clock.step(0))

    def render(self):
        return self._clock.render()


parallel_env = Pair
gymnasium.register("Countdown-v0", Countdown)
gymnasium.register("BlindCountdown-v0", BlindCountdown)
