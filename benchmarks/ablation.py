"""Switches each of PPO's settings in turn, and prints the table of docs/ppo.md.

Finished runs are kept and interrupted ones resume, so the command can be repeated.
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from agents import FinetuneConfig, ImitationConfig, PpoConfig, train
from agents.evaluation.lineup import line_up
from taxi_il.evaluation.config import PlayConfig
from taxi_il.evaluation.intervals import mean_of
from taxi_il.training.config import Device
from taxi_il.training.locations import LAST, seed_runs
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.command import run_command
from taxi_il.utils.validation import Checked

SEEDS = (0, 1, 2)
# Shorter than the tuned budgets, by the end of which most variants have caught up.
PICKUP3_STEPS, CARTPOLE_STEPS = 1_200_000, 40_000
SWITCHES: dict[str, list[dict[str, Any]]] = {
    "pickup3": [
        {},
        {"choice_threshold": 0.0, "batch_size": 2048},
        {"optimizer": "adam"},
        {"clip_value": 0.2},
        {"normalize_advantages": False},
        {"scale_rewards": True},
        {"clip_reward": 1.0},
        {"anneal_learning_rate": False},
        {"clip_grad_norm": 0.0},
        {"critic_warmup": 0},
        {"kl_anchor": 0.1},
        {"logit_temperature": 1.0},
        {"shape_rewards": False, "clip_reward": 0.0, "gamma": 0.99},
    ],
    "cartpole": [
        {},
        {"normalize_observations": False},
        {"orthogonal_init": False},
        {"target_kl": 0.005},
        {"scale_rewards": False},
    ],
}


class AblationConfig(Checked):
    """Measure what each of PPO's settings changes, on three seeds."""

    studies: tuple[Literal["pickup3", "cartpole"], ...] = ("pickup3", "cartpole")
    """pickup3 fine-tuning, and CartPole for the settings that do not apply there."""
    out: Path = Path("checkpoints/ablation")
    """The folder for the runs."""
    device: Device = "auto"
    """Where to train."""


def pickup3_scores(switch: dict[str, Any], out: Path, device: Device) -> list[float]:
    """Each seed's gap in percent. The last policy is scored, since choosing the best would hide a collapse."""
    clones = train(ImitationConfig(dagger=True, seeds=SEEDS, out=out.parent / "dagger", resume=True, device=device))
    budget: dict[str, Any] = {"n_timesteps": PICKUP3_STEPS, "eval_every": PICKUP3_STEPS, "eval_episodes": 100}
    train(FinetuneConfig(**switch | budget, init=clones, seeds=SEEDS, out=out, resume=True, device=device))
    lineup = line_up(PlayConfig(policies=tuple(str(run / LAST) for run in seed_runs(out)), device=device))
    return [100 * score.gap.value for score in lineup.compare(10_000).rows()[1:] if score.gap]


def cartpole_scores(switch: dict[str, Any], out: Path, device: Device) -> list[float]:
    """Each seed's mean training return, which is higher the sooner it learns."""
    budget: dict[str, Any] = {"n_timesteps": CARTPOLE_STEPS, "eval_every": CARTPOLE_STEPS}
    train(PpoConfig(**switch | budget, env_id="CartPole-v1", seeds=SEEDS, out=out, resume=True, device=device))
    return [
        float(np.mean([row["train_return"] for row in read_metrics(run) if "train_return" in row]))
        for run in seed_runs(out)
    ]


def main(config: AblationConfig) -> None:
    for study in config.studies:
        measure, title = (pickup3_scores, "gap, %") if study == "pickup3" else (cartpole_scores, "mean training return")
        lines, defaults = [f"| {study} | {title} | each seed | change, 95% interval |", "|---|---|---|---|"], None
        for switch in SWITCHES[study]:
            name = ",".join(f"{setting}={value}" for setting, value in switch.items()) or "defaults"
            scores = np.array(measure(switch, config.out / study / name, config.device))
            defaults = scores if defaults is None else defaults
            change = mean_of(scores - defaults)
            interval = f"{change.value:+.2f} [{change.low:+.2f}, {change.high:+.2f}]" if switch else ""
            lines.append(
                f"| {name} | {scores.mean():.2f} | {', '.join(f'{score:.2f}' for score in scores)} | {interval} |"
            )
        print("\n".join(lines), end="\n\n", flush=True)


if __name__ == "__main__":
    run_command(AblationConfig, main)
