"""Play policies side by side, in the terminal or to a GIF."""

import warnings

from taxi_il.evaluation.config import WatchConfig
from taxi_il.reports.targets import prepare_target
from taxi_il.utils.command import run_command


def watch(config: WatchConfig) -> None:
    if config.gif:
        prepare_target(config.gif)
    # Imported here so that --help does not wait for torch.
    from agents.evaluation.lineup import line_up
    from taxi_il.reports.gif import write_gif
    from taxi_il.reports.replay import Replay
    from taxi_il.reports.terminal import play_in_terminal
    from taxi_il.utils.hardware import cpu_threads

    with cpu_threads(config.threads):
        lineup = line_up(config) if config.policies else line_up(config).highlights()
        for named in lineup.policies:
            for caveat in named.policy.caveats(lineup.domain):
                warnings.warn(f"{named.name} {caveat}", stacklevel=2)
        count = lineup.count_episodes(config.episodes)
        if config.worst and lineup.domain.traits.repeats_itself and not lineup.plays_at_random:
            warnings.warn("--worst does nothing here, where a policy's episodes are all the same", stacklevel=2)
        numbers = lineup.worst_episodes(count) if config.worst else range(count)
        domain, mode = lineup.domain, "rgb_array" if config.gif else "ansi"
        episodes = (
            (
                f"{domain.name}, episode {number}",
                [Replay(named, domain, number, lineup.seed, lineup.device, mode) for named in lineup.policies],
            )
            for number in numbers
        )
        if config.gif:
            write_gif(config.gif, episodes)
            print(f"Wrote {config.gif}.")
        else:
            for title, replays in episodes:
                play_in_terminal(title, replays)


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(WatchConfig, watch, words, prog)


if __name__ == "__main__":
    main()
