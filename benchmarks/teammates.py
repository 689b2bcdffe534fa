"""Trains teammates for the five kitchens of Carroll et al. (2019), and prints the table of docs/partners.md.

The proxy is a clone of the test half of their human games. It only scores: nothing trains or validates with it.
"""

import time
from pathlib import Path
from typing import Any, Literal, get_args

from agents import FinetuneConfig, ImitationConfig, train
from agents.evaluation.lineup import line_up
from taxi_il.evaluation.comparison import Comparison
from taxi_il.evaluation.config import PlayConfig
from taxi_il.training.config import Count, Natural
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import cpu_threads
from taxi_il.utils.validation import Checked

Kitchen = Literal[
    "cramped_room", "asymmetric_advantages", "coordination_ring", "forced_coordination", "counter_circuit_o_1order"
]
CLONING: dict[str, Any] = {"holdout": 0.0, "n_timesteps": 30_720, "eval_every": 30_720}
"""1,500 updates on all of a half's games. The default clone stops early, and cooks far worse than its people did."""
FURTHER: dict[str, Any] = {
    "n_timesteps": 3_000_000,
    "learning_rate": 1e-3,
    "logit_temperature": 1.0,
    "eval_every": 3_000_000,
    "eval_episodes": 300,
}
"""For the teammate, which then trains on with clones among its partners."""


class Config(Checked):
    """Train teammates, and score them with a proxy for people. Runs that are in --out already are not trained again."""

    kitchens: tuple[Kitchen, ...] = get_args(Kitchen)
    """Which to train and score."""
    games: Path = Path("human_games")
    """What examples/human_games.py wrote."""
    out: Path = Path("checkpoints/teammates")
    """The folder for the runs."""
    shipped: bool = False
    """Take the shipped teammates for those trained with `varied`, which they are."""
    episodes: Count = 1000
    """For each score. The planner, which is slow, plays a tenth as many."""
    threads: Natural = 0
    """CPU threads. 0 leaves PyTorch's choice."""


def column(kitchen: str, config: Config) -> dict[str, str]:
    folder = config.out / kitchen
    shared: dict[str, Any] = {"resume": True, "threads": config.threads}

    def clone(half: str, name: str, **settings: Any) -> Path:
        if not (games := config.games / f"{kitchen}-{half}.npz").is_file():
            raise InputError(f"there is no {games}; make it with examples/human_games.py")
        return train(ImitationConfig(task=kitchen, demonstrations=games, out=folder / name, **settings, **shared))

    def teammate(name: str, **settings: Any) -> Path:
        began = time.process_time()
        run = train(FinetuneConfig(out=folder / name, **settings, **shared))
        print(f"{run} took {time.process_time() - began:.0f} CPU seconds.", flush=True)
        return run

    def score(policy: str | Path, partner: str | Path, episodes: int = config.episodes) -> str:
        """As `evaluate.py POLICY --partner PARTNER`, which would also play the planner each time."""
        lineup = line_up(PlayConfig(policies=(str(policy),), task=kitchen), partner=partner)
        mean, _, high = Comparison(lineup.domain, lineup.seed, lineup.policies).played(episodes).rows()[0].mean_return
        return f"{mean:.0f}" + (f" ± {high - mean:.0f}" if high and high - mean >= 0.5 else "")

    proxy, default_clone = clone("test", "test", **CLONING), clone("test", "test_default")
    varied = f"{kitchen}_teammate" if config.shipped else teammate("varied", init=kitchen, partners=["varied"])
    clones = clone("train", "train", seeds=(0, 1), **CLONING), clone("train", "train_default")
    policies: dict[str, str | Path] = {
        "the self-play policy": kitchen,
        "`--partners varied`": varied,
        "with clones of the training half too": teammate(
            "with_clones", init=varied, partners=["varied", "varied", *clones], **FURTHER
        ),
    }
    with cpu_threads(config.threads):
        return (
            {"the proxy": score(proxy, proxy), "`planner`": score("planner", proxy, max(config.episodes // 10, 2))}
            | {name: score(policy, proxy) for name, policy in policies.items()}
            | {f"{name}, with the default clone": score(policy, default_clone) for name, policy in policies.items()}
            | {f"{name}, with itself": score(policy, policy) for name, policy in policies.items()}
        )


def main(config: Config) -> None:
    columns = [column(kitchen, config) for kitchen in config.kitchens]
    print(f"| With the proxy | {' | '.join(config.kitchens)} |\n|{'---|' * (len(columns) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(own[name] for own in columns)} |")


if __name__ == "__main__":
    run_command(Config, main)
