"""Times the PPO of PureJaxRL or JaxMARL, as its checkout has it. Run by benchmarks/against_jax.py."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import jax


def main(source: str, config: dict[str, Any]) -> None:
    """Prints the seconds after compiling, and the mean training return at each iteration."""
    sys.path.insert(0, str(Path(source).parent))
    # The scripts import these for logging, and for other environments.
    sys.modules |= dict.fromkeys(("wandb", "navix", "brax", "brax.envs.wrappers.training"), MagicMock())
    script = import_module(Path(source).stem)
    if arguments := config.get("ENV_KWARGS"):
        arguments["layout"] = script.overcooked_layouts[arguments["layout"]]
    key = jax.random.PRNGKey(0)
    train = jax.jit(script.make_train(config)).lower(key).compile()
    began = time.perf_counter()
    returns = jax.block_until_ready(train(key))["metrics"]["returned_episode_returns"]
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "returns": returns.reshape(len(returns), -1).mean(1).tolist()}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
