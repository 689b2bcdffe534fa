"""Started by torchrun: runs the three trainers' commands on each rank, in the folder given."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from scripts import bc, ppo, ppo_finetune
from tests.support.runs import after_iteration, flags_of, press_ctrl_c, tiny

home = Path(sys.argv[1])
# Relative paths then lead somewhere else on each rank, which shows who writes.
(home / os.environ["RANK"]).mkdir()
os.chdir(home / os.environ["RANK"])
task, clone = str(home / "small.toml"), home / "dagger"

enough = {"width": 64, "num_envs": 64, "n_timesteps": 6144, "eval_every": 6144, "eval_episodes": 100}
enough |= {"batch_size": 128, "buffer_capacity": 4096, "updates_per_iteration": 16}
bc.main(flags_of(tiny("dagger", task=task, out=clone, **enough)))
ppo.main(flags_of(tiny("ppo", env_id="CartPole-v1", out="cartpole")))


def fine_tune(name, **settings):
    gentle = {"learning_rate": 1e-4, "eval_episodes": 100}
    ppo_finetune.main(flags_of(tiny("ppo_finetune", init=clone, out=home / name, **gentle, **settings)))


fine_tune("unbroken")
# Only the leader logs, so the other rank has to hear of the Ctrl-C from it.
with after_iteration(3, press_ctrl_c), suppress(SystemExit):
    fine_tune("resumed")
fine_tune("resumed", resume=True)
