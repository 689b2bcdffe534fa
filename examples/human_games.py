"""Converts 76 games of Overcooked, each played by two people, to demonstrations for `bc.py`.

    pip download --no-deps overcooked-ai==1.1.0
    python examples/human_games.py overcooked_ai-1.1.0.tar.gz
    python scripts/bc.py --task cramped_room --demonstrations human_games/cramped_room-train.npz

Carroll et al. collected the games for "On the Utility of Learning about Humans for Human-AI Coordination" (NeurIPS
2019). They come in a training half and a test half.

The package stores them as pickles, and loading a pickle can run any code. So this reads only that release's two files,
which it knows by their checksums, and lets them build nothing but NumPy arrays.
"""

import ast
import hashlib
import io
import pickle
import tarfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from taxi_il import overcooked_v0
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.files import write_atomically
from taxi_il.utils.validation import POSITIONAL, Checked

CHECKSUMS = {
    "train": "28659cfd09ee033d82b56bed905b239f078877e1b09d1f1b916e4bc0480ca4fa",
    "test": "59979552a053f1efe762de976f37dd83e269d70d19b67613c61e856c86705666",
}
OUR_NAMES = {"random0": "forced_coordination", "random3": "counter_circuit_o_1order"}
MOVES = [[0, -1], [0, 1], [1, 0], [-1, 0], [0, 0]]
INTERACT = 5
OUR_PAY, THEIR_PAY = 20, 5
HOW_TO_GET_IT = "get it with `pip download --no-deps overcooked-ai==1.1.0`"

Game = list[dict[str, Any]]
"""A row of the package's table for each step."""


class Config(Checked):
    """Convert the human games of Carroll et al. (2019) to demonstrations. They are pickles, so only the files of the
    PyPI package overcooked-ai 1.1.0 are read."""

    package: Annotated[tuple[Path, ...], POSITIONAL] = (Path("overcooked_ai-1.1.0.tar.gz"),)
    """The package's archive, or a folder in which it is unpacked or installed."""
    out: Path = Path("human_games")
    """The folder for KITCHEN-train.npz and KITCHEN-test.npz."""


class _PandasPart:
    """Keeps what the pickle hands to a pandas class. Today's pandas cannot open these files."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pandas."):
            return _PandasPart
        return {"ndarray": np.ndarray, "dtype": np.dtype, "_reconstruct": np.zeros(0).__reduce__()[0]}[name]


def checked_pickle(package: Path, half: str) -> bytes:
    name, content = f"clean_{half}_trials.pickle", None
    if package.is_dir():
        content = next((file.read_bytes() for file in package.rglob(name)), None)
    elif package.is_file() and tarfile.is_tarfile(package):
        try:
            with tarfile.open(package) as archive:
                files = (archive.extractfile(member) for member in archive if Path(member.name).name == name)
                content = next((file.read() for file in files if file), None)
        except (tarfile.TarError, EOFError):
            raise InputError(f"{package} is cut short or damaged; {HOW_TO_GET_IT}") from None
    if content is None or hashlib.sha256(content).hexdigest() != CHECKSUMS[half]:
        raise InputError(f"{package} is not overcooked-ai 1.1.0, and no other pickle is read; {HOW_TO_GET_IT}")
    return content


def games_in(content: bytes) -> dict[str, list[Game]]:
    """By kitchen."""
    table = _ArraysOnly(io.BytesIO(content)).load().state["_data"].state[3]["0.14.1"]
    names = table["axes"][0].arguments[1]["data"]
    columns = {
        name: values
        for block in table["blocks"]
        for name, values in zip(names[block["mgr_locs"]], block["values"], strict=True)
    }
    games: dict[str, dict[int, Game]] = defaultdict(lambda: defaultdict(list))
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        games[OUR_NAMES.get(row["layout_name"], row["layout_name"])][row["workerid_num"]].append(row)
    return {kitchen: list(by_pair.values()) for kitchen, by_pair in games.items()}


def poses_in(row: dict[str, Any]) -> list[list[int]]:
    return [[*cook["position"], MOVES.index(cook["orientation"])] for cook in ast.literal_eval(row["state"])["players"]]


def replayed(kitchen: str, game: Game) -> tuple[list[Any], list[list[int]]]:
    """What both cooks saw and did at each step. Our rules must move them as recorded, and pay for the same soups."""
    env = overcooked_v0.parallel_env(kitchen, horizon=len(game))
    obs, _ = env.reset(options={"start": {"players": [[*pose, None] for pose in poses_in(game[0])]}})
    observations, actions = [], []
    for step, row in enumerate(game):
        is_alike = poses_in(row) == [cook[:3] for cook in env.unwrapped.snapshot()["players"]]
        observations.append([obs[cook] for cook in env.possible_agents])
        actions.append(
            [MOVES.index(own) if own in MOVES else INTERACT for own in ast.literal_eval(row["joint_action"])]
        )
        obs, reward, *_ = env.step(dict(zip(env.possible_agents, actions[-1], strict=True)))
        if not is_alike or reward["player_0"] / OUR_PAY != row["reward"] / THEIR_PAY:
            raise InputError(f"a game in {kitchen} does not replay on our rules at step {step}")
    return observations, actions


def convert(config: Config) -> None:
    if len(config.package) != 1:
        raise InputError("name one archive or folder")
    pickles = {half: checked_pickle(config.package[0], half) for half in CHECKSUMS}
    config.out.mkdir(parents=True, exist_ok=True)
    for half, content in pickles.items():
        for kitchen, games in games_in(content).items():
            observations, actions = map(np.concatenate, zip(*(replayed(kitchen, game) for game in games), strict=True))
            file, lengths, path = io.BytesIO(), [len(game) for game in games], config.out / f"{kitchen}-{half}.npz"
            np.savez_compressed(file, observations=observations, actions=actions, episode_lengths=lengths)
            write_atomically(path, file.getvalue())
            print(f"{path}: {len(games)} games, {sum(lengths):,} steps")
    print("The games are those of Carroll et al. (2019). Please cite them.")


if __name__ == "__main__":
    run_command(Config, convert, prog="python examples/human_games.py")
