"""Play a task yourself, with the keyboard."""

import itertools
import warnings
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from taxi_il.training.config import Natural
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.invocation import command_line
from taxi_il.utils.validation import Checked, Flag

if TYPE_CHECKING:
    from taxi_il.datasets.played import Recorder
    from taxi_il.evaluation.partners import Pool

_OWN_FOLDER = "demos/my-TASK-v0"


class KeyboardConfig(Checked):
    """Play a task yourself in a window, alone or beside a policy, and record your episodes for the bc command."""

    task: str | None = None
    """A named task, or a TOML, layout or Python file. Default: the partner's, else pickup3."""
    partner: str | None = None
    """Who plays the other seats: a run, a pretrained name, an expert or random. Default: the task's shipped teammate,
    else its expert."""
    seat: str = "0"
    """Yours: an agent's name, or its number from 0."""
    real_time: bool | None = None
    """Let the clock run, or with --no-real-time play a step for each key. Default: real time in a task that has an
    action for waiting, unless it takes turns or is scored by its steps."""
    speed: float | None = Field(None, ge=0.1, le=100)
    """Steps a second in real time. Default: the task's own, which is 8 in a kitchen."""
    episodes: int | None = Field(None, ge=1)
    """Stop after so many. Default: when you close the window."""
    record: Annotated[Path | None, Flag(bare=_OWN_FOLDER)] = None
    """Add your episodes to the dataset in this folder; with none, in demos/my-TASK-v0."""
    overwrite: bool = False
    """Replace that dataset instead."""
    seed: Natural = 0
    """Chooses the starts, which are never those of evaluation, and seeds the partner's sampling."""


def play(config: KeyboardConfig) -> None:
    if config.overwrite and not config.record:
        raise InputError("--overwrite needs --record")
    # Imported here so that --help does not wait for torch.
    from taxi_il.play.window import Window

    with closing(Window()) as window:
        from taxi_il.play.game import Game
        from taxi_il.play.keyboard import Quit
        from taxi_il.training.seeds import Purpose, seed_for
        from taxi_il.utils.hardware import cpu_threads

        domain, pool = _task_and_partner(config)
        recorder = _recorder(config, domain, pool.seats[0] if pool else 0)
        first = recorder.episodes if recorder else 0  # so that another sitting brings other starts
        try:
            with cpu_threads(1), suppress(Quit):
                game = Game(window, domain, pool, recorder, config.real_time, config.speed)
                for played in itertools.islice(itertools.count(), config.episodes):
                    print(game.play_episode(first + played, seed_for(Purpose.TRAINING, config.seed)), flush=True)
                    game.show_ending(is_last=played + 1 == config.episodes)
        finally:
            if recorder:
                print(_saved(recorder, config.task or ""))


def _task_and_partner(config: KeyboardConfig) -> tuple[Any, "Pool | None"]:
    from agents.evaluation.lineup import line_up
    from experts.registry import compared_experts
    from taxi_il.domains.reference import DomainRef
    from taxi_il.evaluation.comparison import OPTIMAL, RANDOM
    from taxi_il.evaluation.config import PlayConfig
    from taxi_il.training.locations import pretrained_runs

    if not (partner := config.partner):
        domain = DomainRef(config.task).resolve().configured()
        if len(domain.codec.agents) == 1:
            if config.seat not in ("0", domain.codec.agents[0]):
                raise InputError(f"{domain.name} has one agent, and so no seat {config.seat}")
            return domain, None
        experts = [RANDOM, *(name for name in compared_experts(domain) if name != OPTIMAL)]
        teammate = f"{config.task}_teammate".lower()
        partner = teammate if teammate in pretrained_runs() else experts[-1]
    # Random play holds the person's seat while the partner is loaded and checked.
    lineup = line_up(PlayConfig(policies=(RANDOM,), task=config.task, device="cpu"), partner=partner, seat=config.seat)
    if not lineup.domain.traits.is_simulated:
        raise InputError(f"{partner} plays {lineup.domain.name}, which is not a task on our simulator; give --task")
    for own in lineup.pool.partners if lineup.pool else ():
        for caveat in own.policy.caveats(lineup.domain) if own.policy else ():
            warnings.warn(f"{own.name} {caveat}", stacklevel=2)
    return lineup.domain, lineup.pool


def _recorder(config: KeyboardConfig, domain: Any, seat: int) -> "Recorder | None":
    from taxi_il.datasets.played import Recorder
    from taxi_il.domains.reference import DomainRef

    if not config.record:
        return None
    folder = Path(_OWN_FOLDER.replace("TASK", domain.name)) if config.record == Path(_OWN_FOLDER) else config.record
    origin = DomainRef.to(domain).settings() | {"seed": config.seed}
    return Recorder(folder, domain, origin, seat, config.overwrite)


def _saved(recorder: "Recorder", task: str) -> str:
    from taxi_il.evaluation.wording import counted

    if not recorder.new_episodes:
        return "Nothing was recorded."
    # A dataset never runs a user's file.
    clone = command_line("bc", "--demonstrations", str(recorder.folder), *["--task", task] * (".py" in task))
    saved = counted(recorder.new_episodes, "episode")
    return f"Saved {saved} to {recorder.folder}, which holds {recorder.episodes:,}. To clone your play:\n  {clone}"


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(KeyboardConfig, play, words, prog)


if __name__ == "__main__":
    main()
