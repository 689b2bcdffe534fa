"""Compares PPO with PureJaxRL's and JaxMARL's, on one core of a Linux machine.

Neither side's start-up, compiling or evaluation is counted. docs/performance.md says how to install the peers.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from agents import PpoConfig, train
from benchmarks.compare import ask_peer
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.validation import Checked


class Match(NamedTuple):
    script: str
    """In the peer's checkout."""
    theirs: dict[str, Any]
    ours: dict[str, Any]
    num_envs: int
    horizon: int
    goal: float
    """A mean training return."""


STEPS, EPOCHS, MINIBATCHES, LEARNING_RATE = 1_000_000, 4, 4, 1e-3
MATCHES = {
    "purejaxrl": Match("purejaxrl/ppo.py", {"ENV_NAME": "CartPole-v1"}, {"task": "cartpole"}, 128, 32, 400),
    "jaxmarl": Match(
        "baselines/IPPO/ippo_ff_overcooked.py",
        {"ENV_NAME": "overcooked", "ENV_KWARGS": {"layout": "cramped_room"}, "REW_SHAPING_HORIZON": 2.5e6},
        {"task": "cramped_room", "action_noise": 0.0},
        16,
        128,
        100,
    ),
}
# The peers' usual settings, in their words and in ours.
THEIRS = {"GAMMA": 0.99, "GAE_LAMBDA": 0.95, "CLIP_EPS": 0.2, "ENT_COEF": 0.01, "VF_COEF": 0.5, "MAX_GRAD_NORM": 0.5}
OURS = {"gamma": 0.99, "gae_lambda": 0.95, "clip_value": 0.2, "entropy_coef": 0.01, "clip_grad_norm": 0.5}
PLAIN_MLP = {"features": "flat", "width": 64, "depth": 2, "normalize_observations": False, "scale_rewards": False}


class Config(Checked):
    """Compare with the peers whose checkouts you name."""

    python: Path = Path("python")
    """A Python that has their dependencies."""
    purejaxrl: Path | None = None
    """A checkout of PureJaxRL."""
    jaxmarl: Path | None = None
    """A checkout of JaxMARL."""


def summary(name: str, steps: int, seconds: float, curve: Iterable[tuple[float, float]], goal: float) -> str:
    reached = next((f"after {when:.1f} s" for when, score in curve if score >= goal), f"not within {seconds:.0f} s")
    return f"{name}: {steps / seconds:,.0f} steps/s; a return of {goal} {reached}"


def their_run(name: str, python: Path, checkout: Path) -> str:
    match = MATCHES[name]
    sizes = {"NUM_ENVS": match.num_envs, "NUM_STEPS": match.horizon, "TOTAL_TIMESTEPS": STEPS}
    update = {"UPDATE_EPOCHS": EPOCHS, "NUM_MINIBATCHES": MINIBATCHES, "LR": LEARNING_RATE, "ANNEAL_LR": True}
    config = THEIRS | match.theirs | sizes | update | {"ACTIVATION": "tanh"}
    result = ask_peer(python, "jax_ppo.py", 1, source=str(checkout / match.script), config=config)
    seconds, returns = result["seconds"], result["returns"]
    curve = ((seconds * done / len(returns), score) for done, score in enumerate(returns, start=1))
    return summary(name, len(returns) * match.num_envs * match.horizon, seconds, curve, match.goal)


def our_run(name: str, match: Match, settings: dict[str, Any]) -> str:
    with TemporaryDirectory() as out:
        config = PpoConfig(**match.ours, **settings, device="cpu", threads=1, eval_episodes=1, out=Path(out))
        rows = read_metrics(train(config.changed(eval_every=10 * STEPS)))
    curve = ((row["seconds"], row["train_return"]) for row in rows if "train_return" in row)
    return summary(name, int(rows[-1]["steps"]), rows[-1]["seconds"], curve, match.goal)


def main(config: Config) -> None:
    checkouts = {name: checkout for name in MATCHES if (checkout := getattr(config, name))}
    if not checkouts:
        raise InputError("name a peer's checkout with --purejaxrl or --jaxmarl")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX takes every core that it may, and inherits this
    for name, checkout in checkouts.items():
        match = MATCHES[name]
        sizes = {"num_envs": match.num_envs, "horizon": match.horizon, "n_timesteps": STEPS, "n_epochs": EPOCHS}
        update = {"batch_size": match.num_envs * match.horizon // MINIBATCHES, "learning_rate": LEARNING_RATE}
        print(their_run(name, config.python, checkout), flush=True)
        print(our_run("  taxi-il, with the same settings", match, OURS | PLAIN_MLP | sizes | update), flush=True)
        print(our_run("  taxi-il, with its defaults", match, {}), flush=True)


if __name__ == "__main__":
    run_command(Config, main)
