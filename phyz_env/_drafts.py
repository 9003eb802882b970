"""The drafts in which files are written, and the removal of those whose writer was killed.

A writer holds a lock on an empty file beside its draft, and the system drops that lock when the writer dies. The lock
is not on the draft itself, because SMB would then refuse to write the draft through any other handle.
"""

import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_LONGEST_STEM = 50  # Characters of 4 bytes then leave room for a draft's ending in a name of 255.
_NAME = re.compile(r"((.+)\.[0-9a-f]{8}\.partial(?:\.\w+?)??)(\.lock)?", re.DOTALL)
_LONGEST_WRITE = 24 * 3600  # seconds. Without locks, only its age shows that a draft was abandoned.


@contextmanager
def new_draft(target: Path, suffix: str) -> Iterator[Path]:
    """Gives an empty file beside `target`, and removes it at the end unless it has been renamed."""
    _remove_abandoned(target)
    while True:
        draft = target.with_name(f"{target.name[:_LONGEST_STEM]}.{secrets.token_hex(4)}.partial{suffix}")
        try:
            with _lock_of(draft).open("xb") as lock:
                if _try_lock(lock) is False or not _lock_of(draft).exists():
                    continue  # Another writer took the file for abandoned before it was locked.
                draft.touch(exist_ok=False)
                yield draft
                return
        finally:
            _remove_draft(draft)


def _remove_draft(draft: Path) -> None:
    for path in (draft, _lock_of(draft)):
        with suppress(OSError):  # The next writer tries again.
            path.unlink()


def _remove_abandoned(target: Path) -> None:
    """Goes through the whole folder, since a run may number its files. A draft with no lock must be of `target`."""
    with suppress(OSError):  # A folder may be writable and not readable.
        for match in filter(None, map(_NAME.fullmatch, os.listdir(target.parent))):
            draft = target.with_name(match[1])
            with suppress(OSError):
                if match[3]:
                    _remove_unless_locked(draft)
                elif match[2] == target.name[:_LONGEST_STEM] and not _lock_of(draft).exists():
                    draft.unlink()


def _remove_unless_locked(draft: Path) -> None:
    if sys.platform == "win32":
        _lock_of(draft).unlink()  # This fails while the writer has the file open.
        draft.unlink()
        return
    with _lock_of(draft).open("r+b") as lock:
        taken = _try_lock(lock)
        if taken or (taken is None and time.time() - os.fstat(lock.fileno()).st_mtime > _LONGEST_WRITE):
            _remove_draft(draft)


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.lock")


def _try_lock(file: IO[bytes]) -> bool | None:
    """Whether the lock was free, and is now held. None where the system or the file system has no such locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError | PermissionError) else None
    return True
