"""The cached software driver, installed from a local channel of two tiny packages."""

import ctypes
import hashlib
import io
import json
import os
import platform
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from phyz_env._gpu import driver

MANIFEST = "share/vulkan/icd.d/lvp_icd.x86_64.json"
PLACEHOLDER = "/build/placeholder"
LAVAPIPE = {
    "lib/libvulkan_lvp.so": "driver",
    MANIFEST: json.dumps({"ICD": {"library_path": f"{PLACEHOLDER}/lib/libvulkan_lvp.so"}}),
}
LOADER = {"lib/libvulkan.so.1": "loader"}
SETTINGS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "XDG_DATA_DIRS")


def publish(channel, packages):
    """Writes a conda channel holding {(name, version): {path: text}}."""
    folder = channel / "noarch"
    folder.mkdir(parents=True, exist_ok=True)
    records = {}
    for (name, version), files in packages.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        for entry in paths:
            if PLACEHOLDER in files[entry["_path"]]:
                entry.update(prefix_placeholder=PLACEHOLDER, file_mode="text")
        info = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
        }
        archive = folder / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in (info | files).items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
        records[archive.name] = record | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": records}))


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    """Linux with an empty cache, no Vulkan settings, and a local folder in place of conda-forge."""
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in SETTINGS:
        monkeypatch.setenv(name, "")  # Records the old value, so that what `activate` sets is undone.
        monkeypatch.delenv(name)
    folder = tmp_path / "channel"
    publish(folder, {("mesa-lavapipe", "26.0"): LAVAPIPE, ("libvulkan-loader", "1.4"): LOADER})
    monkeypatch.setattr(driver, "_CHANNEL", folder.as_uri())
    return folder


@pytest.fixture
def libraries(monkeypatch):
    """Stands in for the dynamic linker: records requests, and has a system loader of `.system` version."""

    class Linker:
        system = (1, 3, 239)

        def __init__(self):
            self.loaded = []

        def open(self, name):
            if not os.path.isabs(name) and self.system is None:
                raise OSError(f"{name}: cannot open shared object file")
            self.loaded.append(name)
            return self

        def vkEnumerateInstanceVersion(self, pointer):
            major, minor, patch = self.system or (1, 4, 357)
            pointer._obj.value = major << 22 | minor << 12 | patch

    linker = Linker()
    monkeypatch.setattr(ctypes, "CDLL", linker.open)
    return linker


def settings():
    return {name: os.environ[name] for name in SETTINGS if name in os.environ}


def leftovers():
    return sorted(path.name for path in driver.prefix().parent.iterdir() if path.suffix != ".lock")


def test_the_cache_follows_xdg(tmp_path, monkeypatch):
    assert driver.prefix().parent == tmp_path / "cache" / "phyz-env"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for ignored in ("", "relative/cache"):
        monkeypatch.setenv("XDG_CACHE_HOME", ignored)
        assert driver.prefix().parent == tmp_path / ".cache" / "phyz-env"


def test_install_gives_a_manifest_that_points_into_the_cache():
    assert driver.installed() is None
    manifest = driver.install()
    assert manifest == driver.installed() == driver.prefix() / MANIFEST
    library = json.loads(manifest.read_text())["ICD"]["library_path"]
    assert library == str(driver.prefix() / "lib" / "libvulkan_lvp.so")
    assert leftovers() == [driver.prefix().name]


def test_a_second_install_needs_neither_channel_nor_rattler(monkeypatch):
    manifest = driver.install()
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert driver.install() == manifest


def test_a_damaged_install_is_replaced():
    manifest = driver.install()
    (driver.prefix() / "lib" / "libvulkan_lvp.so").unlink()
    assert driver.installed() is None
    assert driver.install() == manifest == driver.installed()


def test_simultaneous_installs_download_once(monkeypatch):
    download, calls = driver._download, []
    monkeypatch.setattr(driver, "_download", lambda *paths: (calls.append(paths), download(*paths)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: driver.install(), range(4)))
    assert results == [driver.prefix() / MANIFEST] * 4
    assert len(calls) == 1


@pytest.mark.parametrize("death", ["os._exit(9)", "raise KeyboardInterrupt"])
def test_an_interrupted_install_is_invisible_and_can_be_repeated(channel, death):
    program = f"""
import os, platform
from phyz_env._gpu import driver
platform.system, platform.machine = lambda: "Linux", lambda: "x86_64"
driver._CHANNEL, download = {channel.as_uri()!r}, driver._download
def interrupted(*paths):
    download(*paths)
    print("downloaded", flush=True)
    {death}
driver._download = interrupted
driver.install()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "downloaded\n"
    assert driver.installed() is None
    assert driver.install() == driver.installed()
    assert leftovers() == [driver.prefix().name]


def test_install_without_a_network(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    with socket.socket() as deaf:  # Bound but not listening, so connections are refused.
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(driver, "_CHANNEL", f"http://127.0.0.1:{deaf.getsockname()[1]}/channel")
        with pytest.raises(driver.InstallError, match="check the network"):
            driver.install()
    assert leftovers() == []


def test_install_refuses_a_lavapipe_that_cuts_loops(channel):
    publish(channel, {("mesa-lavapipe", "22.3"): LAVAPIPE, ("libvulkan-loader", "1.4"): LOADER})
    with pytest.raises(driver.InstallError, match="has no lavapipe for this system"):
        driver.install()


def test_install_checks_what_it_unpacked(channel):
    publish(channel, {("mesa-lavapipe", "26.0"): LAVAPIPE, ("libvulkan-loader", "1.4"): {"lib/other": "x"}})
    with pytest.raises(driver.InstallError, match="lack the driver or the loader"):
        driver.install()
    assert leftovers() == []


def test_install_without_rattler(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(driver.InstallError, match="pip install py-rattler"):
        driver.install()


def test_install_without_a_writable_cache(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    with pytest.raises(driver.InstallError, match="XDG_CACHE_HOME"):
        driver.install()


@pytest.mark.parametrize(("system", "machine"), [("Darwin", "arm64"), ("Linux", "riscv64")])
def test_install_on_another_platform(monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(driver.InstallError, match=rf"{system} \({machine}\)"):
        driver.install()


def test_activate_does_nothing_without_an_install(libraries):
    driver.activate()
    assert (settings(), libraries.loaded) == ({}, [])
    assert not driver.prefix().parent.exists()


def test_activate_adds_the_driver_once_after_the_users_own(libraries, monkeypatch):
    manifest = driver.install()
    monkeypatch.setenv("VK_ADD_DRIVER_FILES", "/mine.json")
    driver.activate()
    driver.activate()
    assert settings() == {"VK_ADD_DRIVER_FILES": f"/mine.json:{manifest}"}
    assert set(libraries.loaded) == {"libvulkan.so.1"}


@pytest.mark.parametrize("variable", ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"])
def test_activate_leaves_a_chosen_driver_alone_but_supplies_a_loader(libraries, monkeypatch, variable):
    driver.install()
    libraries.system = None
    monkeypatch.setenv(variable, "/mine.json")
    driver.activate()
    assert settings() == {variable: "/mine.json"}
    assert libraries.loaded == [str(driver.prefix() / "lib" / "libvulkan.so.1")]


def test_activate_reaches_an_old_loader_through_its_search_path(libraries):
    driver.install()
    libraries.system = (1, 3, 204)
    driver.activate()
    assert settings() == {"XDG_DATA_DIRS": f"/usr/local/share:/usr/share:{driver.prefix() / 'share'}"}
