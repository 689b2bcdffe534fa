"""The `taxi-il` command."""

import sys
from importlib import import_module

from taxi_il.utils.errors import unknown
from taxi_il.utils.invocation import command_line

COMMANDS = {
    "bc": "teach a network to imitate an expert, by behaviour cloning or DAgger",
    "ppo-finetune": "take a cloned policy past its teacher with PPO",
    "ppo": "train with PPO from scratch, on a task or any Gymnasium or PettingZoo environment",
    "evaluate": "compare policies with the expert and the optimum",
    "watch": "play policies in the terminal, or to a GIF",
    "play": "play a task yourself with the keyboard, and record it",
    "export": "write a policy as an ONNX file, which runs without taxi-il",
    "record": "save an expert's demonstrations as a Minari dataset",
    "benchmark": "measure simulator, expert and training speed",
}


def main(words: list[str] | None = None) -> None:
    typed, *words = (sys.argv[1:] if words is None else words) or ["--help"]
    if typed in ("-h", "--help"):
        print("usage: taxi-il COMMAND [--help]\n")
        print("\n".join(f"  {name:14}{summary}" for name, summary in COMMANDS.items()))
        return
    name = typed.replace("_", "-")
    if name not in COMMANDS:
        sys.exit(f"error: {unknown('command', typed, COMMANDS)}")
    import_module(f"{__package__}.{name.replace('-', '_')}").main(words, prog=command_line(name))
