"""PPO from a cloned policy."""

import agents
from taxi_il.utils.command import run_command


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(agents.FinetuneConfig, lambda config: agents.train(config), words, prog)


if __name__ == "__main__":
    main()
