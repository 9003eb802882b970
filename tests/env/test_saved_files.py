"""How checkpoints, policies, statistics and videos reach the disk. A policy stands for all, as it needs no device."""

import errno
import fcntl
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from children import child_environment

from phyz_env import Policy
from phyz_env._files import replacing

POLICY = Policy([np.full((1, 2), 0.5)], [np.zeros(1)])


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("old").write_text("earlier")
    return Path("old")


def assert_saved(path):
    np.testing.assert_array_equal(Policy.load(path).weights[0], POLICY.weights[0])


@pytest.mark.parametrize("name", ["plain", "é 中.NPZ", "x" * 255, "😀" * 63], ids=["plain", "é", "long", "wide"])
def test_a_name_is_used_as_given(name):
    POLICY.save(f"~/{name}")
    assert set(os.listdir()) == {"old", name}
    assert_saved(f"~/{name}")


@pytest.mark.parametrize("target", ["old", "new"])
def test_a_link_is_followed(target):
    link = Path("folder", "link")
    link.parent.mkdir()
    link.symlink_to(f"../{target}")
    POLICY.save(link)
    assert link.is_symlink()
    assert_saved(target)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_permissions(old, mode):
    old.chmod(mode)
    POLICY.save(old)
    assert stat.S_IMODE(old.stat().st_mode) == mode


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("pipe", "it is not a plain file"),
        ("loop", "it is not a plain file"),
        ("new/", "it is a folder"),
        ("old/new", "there is no folder"),
        ("~no such user/new", "there is no folder"),
        ("old", "it is read-only"),
    ],
)
def test_what_must_not_be_replaced_is_refused(old, monkeypatch, path, reason):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    with pytest.raises(OSError, match=f"cannot write {Path(path)}: {reason}"):
        POLICY.save(path)
    assert sorted(os.listdir()) == ["loop", "old", "pipe"]
    assert (Path("pipe").is_fifo(), Path("loop").is_symlink(), old.read_text()) == (True, True, "earlier")


@pytest.mark.parametrize(
    ("owner", "call", "code"), [(Path, "touch", errno.EACCES), (np, "savez", errno.ENOSPC), (os, "fsync", errno.EIO)]
)
def test_a_failure_names_the_file_and_keeps_it(old, monkeypatch, owner, call, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(owner, call, fail)
    with pytest.raises(OSError, match=f"^cannot write old: {os.strerror(code)}$") as failure:
        POLICY.save(old)
    assert (failure.value.errno, os.listdir(), old.read_text()) == (code, ["old"], "earlier")


WRITER = """
from phyz_env._files import replacing
with replacing("run-1"), replacing("film.mp4", ".mp4"):
    print(flush=True)
    input()
"""


def test_a_save_removes_the_drafts_of_killed_writers_only():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], env=child_environment(), **pipes) as writer:
        writer.stdout.readline()
        running = set(os.listdir())
        POLICY.save("run-1")
        assert (len(running), set(os.listdir())) == (5, running | {"run-1"})
        writer.kill()
    for name in ("run-2.0123abcd.partial", "notes.0123abcd.partial"):
        Path(name).touch()
    POLICY.save("run-2")
    assert set(os.listdir()) == {"old", "run-1", "run-2", "notes.0123abcd.partial"}


def test_two_saves_to_one_path_both_succeed(old):
    with replacing(old) as draft:
        draft.write_text("later")
        POLICY.save(old)
    assert (os.listdir(), old.read_text()) == (["old"], "later")


def test_without_locks_a_draft_is_removed_after_a_day(old, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    drafts = {f"old.{digit * 8}.partial{ending}" for digit in "01" for ending in ("", ".lock")}
    for name in drafts:
        Path(name).touch()
    os.utime("old.00000000.partial.lock", (0, 0))
    POLICY.save(old)
    assert set(os.listdir()) == {"old", "old.11111111.partial", "old.11111111.partial.lock"}
