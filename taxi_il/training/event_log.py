"""A run's metrics as TensorBoard events."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from taxi_il.utils.errors import InputError
from taxi_il.utils.files import writing

_FOLDER, _SUFFIX = "tensorboard", ".taxi_il"


class EventLog:
    """TensorBoard's `RecordWriter` frames the events.

    `SummaryWriter` writes from a thread, which prints a traceback of its own when a write fails, as on a full disk.
    """

    def __init__(self, run: Path) -> None:
        try:
            from torch.utils.tensorboard import RecordWriter
        except ImportError:
            raise InputError('--tensorboard needs its extra: pip install "taxi-il[tensorboard]"') from None
        self._record_writer = RecordWriter
        self.path = run / _FOLDER / f"events.out.tfevents.{time.time():.6f}{_SUFFIX}"

    def append(self, rows: Iterable[Mapping[str, float]]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        events = [] if self.path.exists() else [Event(wall_time=time.time(), file_version="brain.Event:2")]
        for row in rows:
            values = [{"tag": name, "simple_value": value} for name, value in row.items() if name != "steps"]
            events.append(Event(wall_time=time.time(), step=int(row["steps"]), summary={"value": values}))
        with writing(self.path, "The last checkpoint is unchanged"):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                for event in events:
                    self._record_writer(file).write(event.SerializeToString())


def event_files(run: Path) -> list[Path]:
    """Ours, as against those that a user's own writer put beside them."""
    return list(run.glob(f"{_FOLDER}/*{_SUFFIX}"))
