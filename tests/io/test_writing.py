import errno
import os

from partwise.io.writing import write_atomically


def test_makes_folders_and_replaces_with_ordinary_permissions(tmp_path, write):
    path = tmp_path / "a" / "b" / "model"
    write_atomically(path, b"old")
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode == write("ordinary", b"").stat().st_mode


def test_a_failure_leaves_only_the_old_file(write, refusal, monkeypatch):
    def fill_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = write("model", b"old")
    monkeypatch.setattr(os, "fsync", fill_disk)
    assert refusal(path, lambda path: write_atomically(path, b"new")) == "no space left on device"
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_a_file_in_place_of_the_folder(write, refusal):
    assert "is a file, not a folder" in refusal(write("out", b"") / "model", lambda path: write_atomically(path, b""))
