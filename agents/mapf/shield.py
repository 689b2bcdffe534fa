"""Turns the move that the network ranks first for each robot into one step without a collision.

It is centralised: PIBT goes through the whole fleet. A robot that cannot have its choice takes its other moves in
order of regret. Nothing is played ahead.
"""

import torch
from torch import Tensor

from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.features import HEADING, REGRETS, TURNS
from taxi_il.domains.mapf.roads import Scene, scene_of
from taxi_il.domains.mapf.traffic import safe_actions, scratch_for, step_fleet
from taxi_il.grid import STAY
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array


class Shield:
    """A choice is ahead, back, left, right or wait, as the robot's features are turned."""

    num_choices = 5

    def __init__(self, domain: Mapf, preprocess: Preprocessor, device: torch.device) -> None:
        self._domain, self._device, self._turns = domain, device, torch.from_numpy(TURNS).to(device)

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        moves = self._turns[features[..., HEADING].long(), choices]
        return safe_actions(self._domain.roads(self._device).scenes(obs), moves).to(choices.device)

    def choices_towards(self, features: Tensor, actions: Tensor) -> Tensor:
        # Waiting is the first action, and the last move.
        return actions.roll(-1, -1).gather(-1, self._turns[features[..., HEADING].long()])

    def choices_of(self, expert: Policy, obs: Tensor, features: Tensor) -> Tensor:
        """The expert's step, with as few robots as possible choosing anything but their best move.

        A robot that waits because it is blocked need not choose to. One that learned to would give way to nobody.
        """
        moves = ((expert.act(obs) + STAY) % self.num_choices).to(self._device)
        turns = self._turns[features[..., HEADING].long()]
        usual = turns.gather(-1, features[..., REGRETS : REGRETS + self.num_choices].argmin(-1, keepdim=True))[..., 0]
        scenes = self._domain.roads(self._device).scenes(obs)
        moves, outcomes = moves.to(scenes.cells), scenes.cells.new_empty(len(obs), 2, obs.shape[1])
        arguments = scenes, usual.to(moves), moves, outcomes, scratch_for(scenes)
        drop_needless_choices(moves.device, len(obs), *arguments, worlds_per_thread=1)
        return turns == moves.to(turns.device)[..., None]

    def is_instructive(self, features: Tensor, labels: Tensor) -> Tensor:
        return ~labels.flatten(1).all(1)


@Kernel
@compiled
def drop_needless_choices(
    index: int, batch: Scene, usual: Array, moves: Array, outcomes: Array, scratch: Array
) -> None:
    scene, own, wanted, found = scene_of(batch, index), moves[index], outcomes[index, 0], outcomes[index, 1]
    step_fleet(scene, own, wanted, scratch[index])
    for robot in range(len(own)):
        chosen, own[robot] = own[robot], usual[index, robot]
        if chosen != own[robot]:
            step_fleet(scene, own, found, scratch[index])
            for other in range(len(own)):
                if found[other] != wanted[other]:
                    own[robot] = chosen
