"""What every taxi expert owes in any state."""

import torch

from taxi_il.utils.hardware import CPU


def legal_labels_along_random_play(expert, domain, rng, seed, num_envs, steps):
    """Yields each step's observations and best actions, having checked that every taxi has one, and only legal ones."""
    batch, options = domain.training_batch(num_envs, CPU, seed), domain.task.options
    obs = batch.reset()
    for _ in range(steps):
        best = expert.best_actions(obs)
        assert best.any(-1).all()
        assert not any(best[:, taxi, len(options.action_names(taxi)) :].any() for taxi in range(options.num_taxis))
        yield obs, best
        obs = batch.step(torch.from_numpy(rng.integers(batch.num_actions, size=obs.shape[:2]))).obs
