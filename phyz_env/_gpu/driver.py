"""A software Vulkan driver (Mesa's lavapipe) in the user's cache, for machines with no adapter.

`install` is the only function that downloads. It builds the driver in a scratch folder and renames
that into place, so the final folder is either complete or absent.
"""

import ctypes
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CHANNEL = "conda-forge"
_PACKAGES = ("mesa-lavapipe >=25", "libvulkan-loader")  # Older lavapipes cut long loops short.
_MACHINES = ("x86_64", "aarch64")
_LOADER = "libvulkan.so.1"
_LOADER_WITH_ADD_DRIVER_FILES = (1, 3, 207)

_HINTS = {
    "linux": (
        "With a GPU, install its Vulkan driver and the Vulkan loader (in an NVIDIA container, set\n"
        "NVIDIA_DRIVER_CAPABILITIES=all). Without one, install the software driver lavapipe:\n"
        "  no root needed:  pip install py-rattler && phyz-env doctor --install\n"
        "  Debian, Ubuntu:  apt-get install mesa-vulkan-drivers\n"
        "  Fedora:          dnf install mesa-vulkan-drivers\n"
        "  Arch:            pacman -S vulkan-swrast"
    ),
    "darwin": "Metal is part of macOS, so there is nothing to install; a virtual machine must expose a GPU.",
    "win32": "Install or update the GPU maker's driver, which provides Vulkan and Direct3D 12.",
}
INSTALL_HINT: str = _HINTS.get(sys.platform, "Install a Vulkan driver for the GPU, or Mesa's lavapipe.")


class InstallError(RuntimeError):
    """The software driver could not be installed; the message says what to do."""


def can_install() -> bool:
    """Whether `install` supports this platform."""
    return platform.system() == "Linux" and platform.machine() in _MACHINES


def prefix() -> Path:
    """The folder that holds the driver once it is installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not cache.is_absolute():  # The XDG convention ignores empty and relative values.
        cache = Path(os.path.expanduser("~")) / ".cache"
    return cache / "phyz-env" / f"lavapipe-{platform.machine()}"


def installed() -> Path | None:
    """The cached driver's manifest, as `VK_DRIVER_FILES` takes it, or None if there is none."""
    return _manifest(prefix())


def overriding_variable() -> str | None:
    """The variable, if one is set, by which the user has replaced the Vulkan loader's search for drivers."""
    return next((name for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES") if os.environ.get(name)), None)


def activate() -> None:
    """Lists the cached driver, if any, beside the system's. Call it before the first adapter request."""
    manifest = installed()
    if manifest is None:
        return
    loader = _load(_LOADER) or _load(str(prefix() / "lib" / _LOADER))
    if loader is None or overriding_variable():
        return
    if _version(loader) >= _LOADER_WITH_ADD_DRIVER_FILES:
        _append("VK_ADD_DRIVER_FILES", manifest)
    else:
        _append("XDG_DATA_DIRS", prefix() / "share", default="/usr/local/share:/usr/share")


def install() -> Path:
    """Downloads lavapipe and a Vulkan loader unless they are cached, and returns the driver's manifest."""
    if not can_install():
        raise InstallError(
            f"the software driver can be installed on Linux ({', '.join(_MACHINES)}) only, "
            f"and this is {platform.system()} ({platform.machine()}).\n{INSTALL_HINT}"
        )
    if manifest := installed():
        return manifest
    target = prefix()
    scratch = target.with_name(f"{target.name}.partial")
    try:
        with _locked(target.with_name(f"{target.name}.lock")):
            if manifest := installed():  # Another process finished while this one waited.
                return manifest
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                built = scratch / "prefix"
                _download(built, target, scratch / "downloads")
                manifest = _manifest(built)
                if manifest is None:
                    raise InstallError(f"the packages from {_CHANNEL} lack the driver or the loader")
                shutil.rmtree(target, ignore_errors=True)  # What is left of a damaged install.
                built.rename(target)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InstallError(
            f"cannot write to {target.parent} ({error}); point XDG_CACHE_HOME at a writable folder"
        ) from error
    return target / manifest.relative_to(built)


def _manifest(root: Path) -> Path | None:
    if not all(os.path.exists(root / "lib" / name) for name in (_LOADER, "libvulkan_lvp.so")):
        return None
    return min((root / "share" / "vulkan" / "icd.d").glob("lvp_icd*.json"), default=None)


def _load(library: str) -> ctypes.CDLL | None:
    """Loads a library for good; wgpu's later request for the same soname then gets this copy."""
    with suppress(OSError):
        return ctypes.CDLL(library)
    return None


def _version(loader: ctypes.CDLL) -> tuple[int, int, int]:
    if not hasattr(loader, "vkEnumerateInstanceVersion"):
        return (1, 0, 0)
    packed = ctypes.c_uint32()
    loader.vkEnumerateInstanceVersion(ctypes.byref(packed))
    return (packed.value >> 22 & 0x7F, packed.value >> 12 & 0x3FF, packed.value & 0xFFF)


def _append(variable: str, path: Path, default: str = "") -> None:
    entries = [entry for entry in (os.environ.get(variable) or default).split(os.pathsep) if entry]
    if str(path) not in entries:
        os.environ[variable] = os.pathsep.join([*entries, str(path)])


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds a lock that the kernel drops when the process ends, however it ends."""
    import fcntl  # Absent on Windows.

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _download(destination: Path, final: Path, downloads: Path) -> None:
    """Unpacks the packages into `destination`, with the paths inside them written for `final`."""
    import asyncio  # Slow to import, and `activate` has no use for it.

    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError as error:
        raise InstallError(
            "installing the software driver needs py-rattler (the `driver` extra): pip install py-rattler"
        ) from error

    async def fetch() -> None:
        records = await rattler.solve(
            [_CHANNEL],
            _PACKAGES,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            destination,
            cache_dir=downloads / "packages",
            alternative_target_prefix=final,
            show_progress=sys.stderr.isatty(),
        )

    try:
        asyncio.run(fetch())
    except SolverError as error:
        raise InstallError(f"{_CHANNEL} has no lavapipe for this system: {error}\n{INSTALL_HINT}") from error
    except Exception as error:  # py-rattler's errors share no narrower base class.
        raise InstallError(
            f"could not download lavapipe from {_CHANNEL}; check the network connection and "
            f"the free space in {final.parent}, then try again ({error})"
        ) from error
