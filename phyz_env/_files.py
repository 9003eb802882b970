"""Paths as people give them, and files that are replaced whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from phyz_env._drafts import new_draft

FilePath = str | os.PathLike[str]


def checked_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a path, got {type(path).__name__}")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: FilePath, suffix: str = "") -> Iterator[Path]:
    """Gives an empty draft, which takes the file's place once the block has filled it and it is on the disk.

    As with `open`, a link is followed, the file keeps its permissions, and one that is read-only is refused.
    """
    with ExitStack() as cleanup:
        with writing(path):
            target = _writable(path)
            draft = cleanup.enter_context(new_draft(target, suffix))
        with suppress(OSError):  # The file may be new, or its file system have no permissions.
            shutil.copymode(target, draft)
        yield draft
        with writing(path):
            _sync(draft, os.O_RDWR)
            draft.replace(target)
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        _sync(target.parent, os.O_RDONLY)


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """Has errors name the user's file, and not its draft or none."""
    try:
        yield
    except OSError as error:
        named = type(error)(f"cannot write {checked_path(path)}: {error.strerror or error}")
        named.errno = error.errno
        raise named from None


def _writable(path: FilePath) -> Path:
    target = Path(os.path.realpath(checked_path(path)))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError("it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    if os.path.lexists(target):
        if not target.is_file():  # A rename would put a plain file in the place of a device or a pipe.
            raise OSError("it is not a plain file")
        if not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
    return target


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
