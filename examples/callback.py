"""Follow a run's metrics from Python, and stop it once it is good enough."""

from agents import ImitationConfig, train
from taxi_il import checkpoint_dir

history: list[dict[str, float]] = []


def follow(row: dict[str, float]) -> bool:
    """Called after each iteration. Only the rows of an evaluation have the `eval_` keys."""
    history.append(row)
    # Weights & Biases:  wandb.log(row, step=row["steps"])
    # Optuna:            if "eval_return" in row:
    #                        trial.report(row["eval_return"], row["steps"])
    #                        if trial.should_prune():
    #                            raise optuna.TrialPruned
    return row.get("eval_solved", 0) >= 0.9


config = ImitationConfig(
    task="pickup3", dagger=True, eval_every=8192, eval_episodes=200, out=checkpoint_dir / "callback", overwrite=True
)
run = train(config, callback=follow)

print(f"Stopped at step: {history[-1]['steps']}")
print(f"Trained: {history[-1]['eval_return']:.1f}")
