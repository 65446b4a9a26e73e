"""Files are replaced atomically, and special files keep their type."""

import os
import stat
from pathlib import Path

import pytest
from support import load_table

from ridgeformula import load, ridge
from ridgeformula.persistence.atomic_write import write_file_atomically


def test_failed_save_preserves_existing_file(monkeypatch):
    path = ridge("y ~ x1", load_table("tall"))
    original_bytes = path.at(1).save("f.json").read_bytes()

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*f\.json"):
        path.at(2).save("f.json")
    assert Path("f.json").read_bytes() == original_bytes
    assert [file.name for file in Path().iterdir()] == ["f.json"]


def test_read_only_file_is_not_replaced():
    Path("protected").write_text("old")
    Path("protected").chmod(0o444)
    with pytest.raises(PermissionError, match="protected"):
        write_file_atomically("protected", "new")
    assert Path("protected").read_text() == "old" and len([*Path().iterdir()]) == 1


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_written_in_place():
    os.mkfifo("pipe")
    read_descriptor = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file_atomically("pipe", "text")
    assert os.read(read_descriptor, 10) == b"text" and stat.S_ISFIFO(Path("pipe").stat().st_mode)
    os.close(read_descriptor)


def test_symlink_is_followed_and_mode_is_preserved():
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    write_file_atomically("link", "new")
    assert Path("link").is_symlink() and Path("private").read_text() == "new"
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs to change owners")
def test_owner_and_group_are_preserved():
    Path("shared").touch()
    os.chown("shared", 1234, 5678)
    file_stat = write_file_atomically("shared", "new").stat()
    assert (file_stat.st_uid, file_stat.st_gid) == (1234, 5678)


@pytest.mark.skipif(os.name != "posix", reason="needs owners and groups")
def test_group_is_preserved_when_owner_change_is_denied(monkeypatch):
    Path("shared").touch()
    group_ids = []

    def change_group_only(path, user_id, group_id):
        if user_id != -1:
            raise PermissionError(1, "Operation not permitted")
        group_ids.append(group_id)

    monkeypatch.setattr(os, "chown", change_group_only)
    expected = Path("shared").stat().st_gid
    assert write_file_atomically("shared", "new").read_text() == "new" and group_ids == [expected]


def test_tilde_expands_to_home_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ridge("y ~ x1", load_table("tall")).at(1).save("~/f.json") == tmp_path / "f.json"
    assert load("~/f.json").lambda_ == 1
