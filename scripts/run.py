"""Runs phyz-env from a checkout on a machine that has nothing but Python 3.11 or later.

    python scripts/run.py rollout Ant-v5     any phyz-env subcommand
    python scripts/run.py test [ARGS]        pytest, from the root of the checkout
    python scripts/run.py setup [EXTRAS]     only prepare .venv, with these extras

The first call creates .venv in the checkout and installs the project into it. Where the machine has
no adapter, it also installs the software driver lavapipe into the user's cache. None of it needs root.

The tests compare against torch. pip's own settings apply, so PIP_EXTRA_INDEX_URL or PIP_FIND_LINKS can
supply its CPU build, which spares Linux several gigabytes of CUDA libraries.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "phyz-env.json"

OLDEST_PYTHON = (3, 11)
EXTRAS = {"test": "test", "verify": "verify", "--video": "video", "--install": "driver"}
# The tests need it, but not its dependency labmaze, which has no wheels for Python 3.13 or later.
DM_CONTROL = "dm-control>=1.0.54"
NO_ADAPTER = 3
# OpenGL does not count, since nothing picks it unasked.
PROBE = f"""
from phyz_env.compute import list_adapters
raise SystemExit({NO_ADAPTER} if all(info.backend.startswith("OpenGL") for info in list_adapters()) else 0)
"""


def say(message: str) -> None:
    """Reports on stderr, as all of the set-up does, so that stdout holds the command's output alone."""
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def succeeds(*command: "str | Path", quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        return subprocess.run(command, cwd=ROOT, stdout=output, stderr=output).returncode == 0
    except OSError:
        return False


def create_venv() -> None:
    """Makes .venv, or completes one that an interruption left without pip."""
    if not succeeds(PYTHON, "-c", "", quiet=True):
        say(f"creating {VENV}")
        if not succeeds(sys.executable, "-m", "venv", "--without-pip", "--clear", VENV):
            sys.exit(f"run.py: could not create {VENV}; the checkout must be writable")
    if succeeds(PYTHON, "-m", "pip", "--version", quiet=True):
        return
    # Debian and Ubuntu ship Python without ensurepip; any other installer can stand in for it.
    if not (
        succeeds(PYTHON, "-m", "ensurepip", quiet=True)
        or succeeds(sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip", quiet=True)
        or succeeds(shutil.which("uv") or "uv", "pip", "install", "--python", PYTHON, "pip", quiet=True)
    ):
        sys.exit(
            "run.py: could not put pip into .venv: this Python has no ensurepip, and neither pip (22.3 or\n"
            "later) nor uv could stand in. Install one of the three and run this again. On Debian and\n"
            "Ubuntu that is `apt-get install python3-venv`; uv and pip's get-pip.py need no root."
        )


def install_project(extras: "list[str]") -> None:
    """Installs the checkout as editable, unless that was done for these extras and this pyproject.toml."""
    project = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    try:
        stamp = json.loads(STAMP.read_text())
    except (OSError, ValueError):
        stamp = {}
    present = set(stamp["extras"]) if stamp.get("project") == project and PYTHON.exists() else None
    if present is not None and present.issuperset(extras):
        return
    create_venv()
    target = f".[{','.join(extras)}]" if extras else "."
    say(f"installing {target} into {VENV}")
    pip = (PYTHON, "-m", "pip", "install", "--disable-pip-version-check")
    if not succeeds(*pip, "--editable", target):
        sys.exit("run.py: pip could not install the project; its message is above")
    if {"test", "dev"}.intersection(extras) and not succeeds(*pip, "--no-deps", DM_CONTROL):
        sys.exit("run.py: pip could not install dm-control; its message is above")
    STAMP.write_text(json.dumps({"project": project, "extras": sorted({*extras, *(present or ())})}))


def provide_adapter() -> None:
    """Installs lavapipe if there is no adapter. Any other fault is left for the command to report."""
    if subprocess.run([PYTHON, "-c", PROBE], cwd=ROOT, capture_output=True).returncode != NO_ADAPTER:
        return
    say("this machine has no adapter")
    if sys.platform == "linux":
        install_project(["driver"])
    if not succeeds(PYTHON, "-m", "phyz_env", "doctor", "--install"):
        sys.exit(1)


def needed_extras(command: str, rest: "list[str]") -> "list[str]":
    words = [command, *(word.partition("=")[0] for word in rest if word.startswith("--"))]
    return [EXTRAS[word] for word in words if word in EXTRAS]


def pytest_arguments(given: "list[str]") -> "list[str]":
    """Two workers unless the caller chose; tests of one group share a worker, and so its compiled kernels."""
    if any(argument.startswith(("-n", "--numprocesses")) for argument in given):
        return given
    return ["-n", "2", "--dist", "loadgroup", *given]


def hand_over(*arguments: str) -> int:
    """Replaces this process by the environment's Python, so that signals and the exit status are the command's own."""
    command = [str(PYTHON), *arguments]
    if os.name == "nt":
        return subprocess.run(command).returncode
    os.execv(PYTHON, command)


def main(arguments: "list[str]") -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"run.py: phyz-env needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    command, rest = arguments[0], arguments[1:]
    if command == "setup":
        install_project(rest)
        return 0
    install_project(needed_extras(command, rest))
    if command != "list" and not {"-h", "--help"}.intersection(rest):
        provide_adapter()
    if command == "test":
        os.chdir(ROOT)
        return hand_over("-m", "pytest", *pytest_arguments(rest))
    return hand_over("-m", "phyz_env", *arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
