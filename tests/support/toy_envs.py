"""Environments with known answers, and the real learners set up small enough to run on them in no time."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch import nn

from agents import FinetuneConfig, ImitationConfig, PpoConfig
from agents.experiment.planning import plan_experiments
from agents.training import build_learner
from taxi_il.training.cluster import Cluster

COUNTER_ID = "tests.support.toy_envs:ToyCounter-v0"
RELAY_ID = "tests.support.toy_envs:parallel_env"


class Counter(gymnasium.Env):
    """Observes the number of steps taken, in one array that it reuses. `rewards` holds one for each step."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, rewards=(1, 1, 1), truncates=False, offset=0, stride=1):
        self.rewards, self.truncates, self.offset, self.stride = rewards, truncates, offset, stride
        self.obs = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.obs[0] = 0, self.offset
        return self.obs, {}

    def step(self, action):
        self.time += 1
        self.obs[0] += self.stride
        is_last = self.time == len(self.rewards)
        return self.obs, self.rewards[self.time - 1], is_last and not self.truncates, is_last and self.truncates, {}


gymnasium.register("ToyCounter-v0", Counter)


class Flash(gymnasium.Env):
    """Shows -1 or 1, and then 0 twice. The third action pays 1 if it is 1 after a 1, or 0 after a -1."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0]), float(self.time == 3 and action == self.cue), self.time == 3, False, {}


class Quiz(gymnasium.Env):
    """Three random observations from any space. `score(obs, action)` is the reward. Keeps what it showed and got."""

    def __init__(self, observations=None, actions=None, score=lambda obs, action: 0.0):
        self.observation_space = spaces.Box(-1, 1, (2,)) if observations is None else observations
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self.score, self.shown, self.received = score, [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.received.append(action)
        self.time += 1
        reward = float(self.score(self.shown[-1], action))
        return self._show(), reward, self.time == 3, False, {}

    def _show(self):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1]


class Masked(gymnasium.Env):
    """Action 0 is never legal, and of 1 and 2 only one at a time. The mask comes by `channel`: obs, info or method."""

    action_space = spaces.Discrete(3)

    def __init__(self, channel):
        self.channel, clock = channel, spaces.Box(0, 3, (1,))
        self.observation_space = (
            spaces.Dict({"observation": clock, "action_mask": spaces.MultiBinary(3)}) if channel == "obs" else clock
        )
        if channel == "method":
            self.action_masks = self.mask

    def mask(self):
        return (np.arange(3) == self.legal).astype(np.int8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe()

    def step(self, action):
        assert action == self.legal, f"action {action} is illegal"
        self.time += 1
        obs, info = self._observe()
        return obs, 1.0, False, self.time == 3, {} if self.time == 3 else info

    def _observe(self):
        self.legal = int(self.np_random.integers(1, 3))
        clock = np.array([self.time], np.float32)
        obs = {"observation": clock, "action_mask": self.mask()} if self.channel == "obs" else clock
        return obs, {"action_mask": self.mask()} if self.channel == "info" else {}


class Relay(ParallelEnv):
    """Each agent earns 1 for repeating its cue. `early` terminates after 2 steps, and `late` is truncated after 4.

    With `litter`, that is the last observation of `early`, and its reward from then on.
    """

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("early", "late")

    def __init__(self, litter=None, masked=False):
        self.litter, self.masked, self.rng = litter, masked, np.random.default_rng()

    def observation_space(self, agent):
        return spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 4, (1,))])

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        return self._observe(), self._info(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        rewards = {agent: float(action == self.cues[agent]) for agent, action in actions.items()}
        terminated = {agent: agent == "early" and self.time == 2 for agent in actions}
        truncated = dict.fromkeys(actions, self.time == 4)
        obs = self._observe()
        if self.litter is not None and self.time == 2:
            obs["early"][1][0] = self.litter
        if self.litter is not None and self.time > 2:
            rewards["early"] = self.litter
        self.agents = [agent for agent in actions if not (terminated[agent] or truncated[agent])]
        return obs, rewards, terminated, truncated, self._info(actions)

    def _observe(self):
        self.cues = {agent: int(self.rng.integers(2)) for agent in self.agents}
        return {agent: (cue, np.array([self.time], np.float32)) for agent, cue in self.cues.items()}

    def _info(self, agents):
        masked = self.agents if self.masked else []
        return {agent: {"action_mask": np.arange(2) == self.cues[agent]} if agent in masked else {} for agent in agents}


parallel_env = Relay


class Linear(nn.Module):
    """Starts with these `logits`, whatever it sees, and with the sum of the features as the value."""

    def __init__(self, inputs=1, logits=(0.0, 0.0)):
        super().__init__()
        self.actor, self.critic = nn.Linear(inputs, len(logits)), nn.Linear(inputs, 1)
        self.actor.load_state_dict({"weight": torch.zeros(len(logits), inputs), "bias": torch.tensor(logits)})
        self.critic.load_state_dict({"weight": torch.ones(1, inputs), "bias": torch.zeros(1)})


# Every setting that a test's answer may depend on is named here, so that tuning a default breaks none.
_RUN = {
    "device": "cpu",
    "num_envs": 2,
    "horizon": 6,
    "n_timesteps": 24,
    "batch_size": 12,
    "learning_rate": 0.01,
    "anneal_learning_rate": False,
    "clip_grad_norm": 0.5,
    "eval_every": 10**6,
    "eval_episodes": 2,
    "workers": 0,
    "threads": 1,
    "compile": False,
    "optimizer": "adam",
}
_NETWORK = {"width": 16, "depth": 1, "orthogonal_init": True, "normalize_observations": False}
_PPO = {
    "n_epochs": 1,
    "gamma": 0.9,
    "gae_lambda": 1.0,
    "clip_range": 0.2,
    "entropy_coef": 0.0,
    "vf_coef": 0.5,
    "clip_value": 0.0,
    "normalize_advantages": False,
    "scale_rewards": False,
    "clip_reward": 0.0,
    "shape_rewards": False,
    "target_kl": 0.0,
    "critic_warmup": 0,
    "logit_temperature": 1.0,
    "shuffle_run_length": 1,
    "choice_threshold": 0.0,
}
_IMITATION = {"expert": "bfs", "beta_decay": 0.5, "buffer_capacity": 1000, "updates_per_iteration": 1}


def ppo(out, **settings):
    return PpoConfig(**_RUN | _NETWORK | _PPO | settings, out=out)


def finetune(out, init, **settings):
    return FinetuneConfig(**_RUN | _PPO | {"kl_anchor": 0.0} | settings, out=out, init=init)


def imitation(out, **settings):
    return ImitationConfig(**_RUN | _NETWORK | _IMITATION | settings, out=out)


def learner_for(config, make_env=None, network=None, expert=None):
    (experiment,) = plan_experiments(config, make_env)
    return build_learner(experiment, torch.device("cpu"), Cluster(), network, expert)


def iterate(learner, count):
    """Returns the last metrics."""
    return [learner.iterate(iteration, count) for iteration in range(count)][-1]


def weights(module):
    return torch.cat([tensor.flatten().double() for tensor in module.state_dict().values()])
