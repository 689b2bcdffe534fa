"""Learners outside the training loop, on whichever device they are given."""

import torch

from agents.experiment.planning import plan_experiments
from agents.training import build_learner
from taxi_il.training.cluster import Cluster


def learner_for(config, device):
    return build_learner(plan_experiments(config)[0], device, Cluster())


def weight_change(learner, num_iterations=5):
    def weights():
        # A copy with an autograd graph would tie the parameters to this stream, which a capture on another refuses.
        return torch.nn.utils.parameters_to_vector(learner.model.parameters()).detach()

    before = weights()
    for iteration in range(num_iterations):
        torch.manual_seed(iteration)
        learner.iterate(iteration, num_iterations)
    return weights() - before
