"""What a release promises: the names and flags that its manual shows, their signatures, and what stored policies do.

`python -m tests.test_released` adds to the pins whatever is new, and never changes one that exists.
"""

import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from enum import Enum
from importlib import import_module
from pathlib import Path

import pytest
import torch
from pydantic import BaseModel

from agents import load_agent
from scripts.main import COMMANDS, main
from taxi_il import make_batch
from taxi_il.training.locations import pretrained_runs

PINS = Path(__file__).parent / "data/released"
SURFACE, ACTIONS = (json.loads((PINS / name).read_text()) for name in ("surface.json", "actions.json"))
METHODS = {
    "BCAgent": "__call__ act learner_step reset",
    "BfsAgent": "__call__ act best_actions",
    "CompiledDomain": "arrange draw_picture draw_text environment setup tables",
    "LowerBound": "steps",
    "OptimalAgent": "__call__ act best_actions optimal_steps regrets",
    "PlannerAgent": "__call__ act assignment best_actions",
    "ReplayBuffer": "is_ready push sample",
}
"""Those that the manual describes. A class's other methods may change."""


def describe(value):
    """A callable's parameters or a config's settings, each with its default; an enum's members; or a module's names."""
    if inspect.ismodule(value):
        return dict.fromkeys(value.__all__, "")
    if isinstance(value, type) and issubclass(value, Enum):
        return {member.name: repr(member.value) for member in value}
    if isinstance(value, type) and issubclass(value, BaseModel):
        return {name: repr(field.default) for name, field in value.model_fields.items()}
    if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
        return {}
    return {
        name: ("" if parameter.kind == parameter.KEYWORD_ONLY else f"{position}: ")
        + ("required" if parameter.default is parameter.empty else repr(parameter.default))
        for position, (name, parameter) in enumerate(inspect.signature(value).parameters.items())
    }


def flags_of(command):
    with redirect_stdout(io.StringIO()) as shown, suppress(SystemExit):
        main([command, "--help"])
    listed = " ".join(re.findall(r"^\W (-.*?)(?:  |$)", shown.getvalue(), re.MULTILINE))
    return dict.fromkeys(re.findall(r"--[a-z-]+", listed), "")


def surface():
    found = {f"taxi-il {command}": flags_of(command) for command in COMMANDS}
    for package in map(import_module, ("taxi_il", "agents", "experts", "buffers")):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = describe(value)
            for method in METHODS.get(name, "").split():
                found[f"{path}.{method}"] = describe(getattr(value, method))
    return found


def stored_policies():
    return {path.stem: path for path in sorted(PINS.glob("*.safetensors"))} | pretrained_runs()


def actions_of(policy, played=None):
    """What it chooses in the first 40 steps of three worlds of its own task, which follow `played` if that is given."""
    agent = load_agent(stored_policies()[policy])
    batch = make_batch(agent.domain.name, num_envs=3, seed=7)
    obs, chosen = batch.reset(), []
    for time in range(40):
        chosen.append(agent.act(obs))
        obs = batch.step(chosen[-1] if played is None else played.view(40, 3, -1)[time]).obs
    return torch.stack(chosen).flatten()


def test_every_released_name_keeps_its_parameters_and_every_command_its_flags():
    now = surface()
    assert {name: {key: now.get(name, {}).get(key) for key in pinned} for name, pinned in SURFACE.items()} == SURFACE
    assert now.keys() >= SURFACE.keys()
    added = [(name, key, text) for name in SURFACE for key, text in now[name].items() if key not in SURFACE[name]]
    assert [(name, key) for name, key, text in added if text.endswith("required")] == []


def test_the_packages_export_no_name_that_the_manual_does_not_show():
    root = Path(__file__).parents[1]
    shown = set(
        re.findall(r"\w+", " ".join(page.read_text() for page in (root / "README.md", *root.glob("docs/*.md"))))
    )
    assert {path.split(".")[1] for path in surface() if "." in path} - shown == set()


def test_a_step_unpacks_into_its_eight_tensors():
    batch = make_batch("pickup3", num_envs=2)
    step = batch.step(batch.reset()[..., 0].long() * 0)
    names = ("obs", "reward", "terminated", "truncated", "final_obs", "alive", "ended", "outcome")
    assert all(tensor is getattr(step, name) for tensor, name in zip(step, names, strict=True))


@pytest.mark.parametrize("policy", stored_policies())
def test_a_stored_policy_chooses_the_actions_that_it_did(policy):
    pinned = torch.tensor([int(action) for action in ACTIONS[policy].split()])
    # Rounding, which varies with the processor and the threads, decides between two stops that are equally good.
    assert (actions_of(policy, pinned) != pinned).float().mean() < 0.02


if __name__ == "__main__":
    pinned = {name: entries | SURFACE.get(name, {}) for name, entries in surface().items()}
    actions = {
        policy: ACTIONS.get(policy) or " ".join(map(str, actions_of(policy).tolist())) for policy in stored_policies()
    }
    for name, content in (("surface.json", SURFACE | pinned), ("actions.json", actions)):
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (PINS / name).write_text(f"{{\n{lines}\n}}\n")
