"""Lists the adapters, tests the one in use, and says what to install if there is none."""

import argparse
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version

import numpy as np

from phyz_env._assets import shader
from phyz_env._gpu import adapters, driver, runtime
from phyz_env._gpu.adapters import AdapterInfo
from phyz_env._gpu.device import Device, default_device
from phyz_env._gpu.errors import GpuError, NoAdapterError

_DOWNLOAD = "the software driver lavapipe from conda-forge (about 80 MB, 320 MB on disk)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        action="store_true",
        help=f"first download {_DOWNLOAD} into the user's cache, unless it is there",
    )


def run(args: argparse.Namespace) -> int:
    """0 if a kernel ran and gave the right result, and otherwise 1."""
    system = f"{platform.system()} {platform.machine()}"
    print(f"Python {platform.python_version()}, wgpu {version('wgpu')}, {system}")
    if args.install and not _install():
        return 1
    found = adapters.list_adapters()
    picked = _pick(len(found))
    _list(found, picked)
    if picked is not None:
        return 0 if _test(found[picked]) else 1

    request = os.environ.get(adapters.VARIABLE, "").strip()
    if not all(map(_is_opengl, found)):
        print(f"{adapters.VARIABLE}={request} matches no adapter: give an index or part of a name, or unset it.")
        return 1
    print("There is no usable adapter.")
    if variable := driver.overriding_variable():
        print(f"{variable}={os.environ[variable]} hides every other Vulkan driver: correct it or unset it.")
    elif driver.installed():
        print(f"The software driver in {driver.prefix()} did not load: delete that folder and install it again.")
    print(driver.INSTALL_HINT)
    if variable or driver.installed() or not (driver.can_install() and _agrees() and _install()):
        return 1
    # wgpu looks for drivers once in a process.
    return subprocess.run([sys.executable, "-m", "phyz_env", "doctor"], stdin=subprocess.DEVNULL).returncode


def _pick(count: int) -> int | None:
    """The index of the adapter that environments use by default. Identical GPUs differ only in their index."""
    try:
        chosen = adapters.choose(None)
    except NoAdapterError:
        return None
    return next(index for index in range(count) if adapters.choose(index) is chosen)


def _is_opengl(info: AdapterInfo) -> bool:
    return info.backend.startswith("OpenGL")


def _list(found: list[AdapterInfo], picked: int | None) -> None:
    request = os.environ.get(adapters.VARIABLE, "").strip()
    print("Adapters:" if found else "Adapters: none")
    for index, info in enumerate(found):
        if index == picked:
            verdict = f"picked by {adapters.VARIABLE}={request}" if request else "picked"
        elif _is_opengl(info):
            verdict = "not picked: OpenGL has limited support for compute, so it is used only on request"
        else:
            verdict = f"not picked: set {adapters.VARIABLE}={index} to use it"
        details = ", ".join(filter(None, [str(info), "software" * info.is_software, info.driver]))
        print(f"  {index}: {details}\n     {verdict}")


def _test(info: AdapterInfo) -> bool:
    """Runs a kernel on the default device, and reports what limits that device."""
    values = np.arange(100, dtype=np.float32)
    expected = values**2
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*software adapter", RuntimeWarning)  # Said below.
            device = default_device()
        device.kernel(shader("compute/doctor"), label="doctor")(values)
        if not np.array_equal(values, expected):
            raise GpuError(f"{np.sum(values != expected)} of {values.size} results are wrong")
        print("Test kernel: passed")
        _describe(device)
    except GpuError as error:
        print(f"Test kernel: failed on {info}: {error}")
        print(f"Update its driver, or choose another adapter with {adapters.VARIABLE}.")
        return False
    return True


def _describe(device: Device) -> None:
    print(f"Largest kernel binding: {device.limits['max-storage-buffer-binding-size'] / 2**20:,.0f} MiB")
    print(f"float16 kernels: {'yes' if device.has_f16 else 'no'}")
    if (cap := runtime.loop_cap(device)) is None:
        print("Loop cap: none")
    else:
        print(f"Loop cap: this driver silently ends a kernel's loops after {cap:,} passes in all.")
        print("Mesa 25 and later have no cap. `phyz-env doctor --install` adds such a driver, which is then preferred.")
        for variable in (driver.overriding_variable(), adapters.VARIABLE):
            if variable and os.environ.get(variable):
                print(f"{variable} is set, and may keep the newer driver from being picked.")
    if device.info.is_software:
        print("This adapter runs on the CPU, which is far slower than a GPU.")


def _agrees() -> bool:
    """Asks whether to download. Without a terminal, the answer is no."""
    if not all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        return False
    try:
        return input(f"Download {_DOWNLOAD} into {driver.prefix()}? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _install() -> bool:
    if driver.can_install() and not driver.installed():
        print(f"Downloading {_DOWNLOAD}", flush=True)
    try:
        driver.install()
    except driver.InstallError as error:
        print(f"Install failed: {error}")
        return False
    print(f"The software driver is in {driver.prefix()}", flush=True)
    return True
