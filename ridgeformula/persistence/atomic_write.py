"""Atomic file replacement: a failed write leaves the previous contents intact."""

import contextlib
import errno
import os
import shutil
import uuid
from pathlib import Path


def write_file_atomically(path: str | os.PathLike[str], text: str) -> Path:
    """Write ``text`` to a temporary file in the target directory, and rename it to ``path``."""
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        # A pipe or a device has no contents to preserve, and must not become a regular file.
        path.write_bytes(text.encode())
        return path

    target_path = path.resolve()  # Replace a symbolic link's target, not the link.
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if target_path.exists():
            _check_writable(target_path)
        with temporary_path.open("xb") as file:
            if target_path.exists():
                _copy_ownership(target_path, temporary_path)  # chown may clear mode bits.
                shutil.copymode(target_path, temporary_path)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
    return path


def _copy_ownership(source: Path, destination: Path) -> None:
    """Copy the group and the owner, each where permitted: only a superuser can change the owner."""
    if os.name != "posix":
        return
    source_stat = source.stat()
    for user_id, group_id in ((-1, source_stat.st_gid), (source_stat.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(destination, user_id, group_id)


def _check_writable(path: Path) -> None:
    """Raise unless ``path`` is writable. A rename checks only the directory's permissions."""
    os.close(os.open(path, os.O_WRONLY))
    # The superuser passes the check above even if the file has no write permission bit.
    if not path.stat().st_mode & 0o222:
        raise PermissionError(errno.EACCES, "The file is read-only")
