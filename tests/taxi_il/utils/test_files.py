import os
import stat
from pathlib import Path

import pytest

from taxi_il.utils.errors import InputError
from taxi_il.utils.files import write_atomically
from tests.support.disks import files_limited_to


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes(b"whole")
    with pytest.raises(InputError, match=r"cannot write .*old: File too large\. .* unchanged"), files_limited_to(10):
        write_atomically(old, bytes(100))
    with pytest.raises(InputError, match=r"cannot write .*new: File too large$"), files_limited_to(10):
        write_atomically(new, bytes(100))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {old: b"whole"}


def test_a_link_stays_a_link_and_its_file_keeps_its_permissions(tmp_path):
    file, link = tmp_path / ("long" * 63), tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file.name)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"new")
        assert reader.read() == b"new"


def test_a_stream_that_was_redirected_to_a_file_keeps_what_it_was_sent(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as stream:
        stream.write(b"table ")
        write_atomically(Path(f"/dev/fd/{stream.fileno()}"), b"json")
    assert (tmp_path / "log").read_bytes() == b"table json"


def test_two_writers_at_once_do_not_mix(tmp_path, monkeypatch):
    def overtake(_):
        monkeypatch.undo()
        write_atomically(tmp_path / "file", b"b")

    monkeypatch.setattr(os, "fsync", overtake)
    write_atomically(tmp_path / "file", b"aaa")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"aaa"]
