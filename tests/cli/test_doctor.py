"""`phyz-env doctor` on the real adapter, and on machines made of mocks. Nothing here downloads."""

import argparse
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from phyz_env._cli import doctor
from phyz_env._gpu import adapters, driver
from phyz_env.compute import GpuError, default_device


def adapter(name, kind="DiscreteGPU", backend="Vulkan"):
    info = {"device": name, "adapter_type": kind, "backend_type": backend, "vendor": "", "description": "v7"}
    return SimpleNamespace(info=info)


GPU = adapter("Big GPU")
LAVAPIPE = adapter("llvmpipe", "CPU")
OPENGL = adapter("Old GPU", "Unknown", "OpenGL")


@pytest.fixture
def command(capsys):
    def run(*arguments):
        parser = argparse.ArgumentParser()
        doctor.add_arguments(parser)
        return doctor.run(parser.parse_args(arguments)), capsys.readouterr().out

    return run


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A Linux machine with no adapter and no terminal. Its kernels run on the real device."""
    real = default_device()
    device = SimpleNamespace(kernel=real.kernel, limits=real.limits, info=real.info, has_f16=False, _loop_cap=None)
    state = SimpleNamespace(
        adapters=[],
        device=device,
        install=Mock(),
        input=Mock(),
        rerun=Mock(return_value=SimpleNamespace(returncode=0)),
    )
    for name in ("PHYZ_GPU", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(adapters, "_adapters", lambda: state.adapters)
    monkeypatch.setattr(doctor, "default_device", lambda: device)
    monkeypatch.setattr(driver, "can_install", lambda: True)
    monkeypatch.setattr(driver, "install", state.install)
    monkeypatch.setattr(subprocess, "run", state.rerun)
    monkeypatch.setattr("builtins.input", state.input)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: False))
    return state


def attach_terminal(monkeypatch, streams=("stdin", "stdout")):
    for name in streams:
        monkeypatch.setattr(getattr(sys, name), "isatty", lambda: True)


def verdicts(text):
    return [line.strip() for line in text.splitlines() if "picked" in line]


@pytest.mark.loop_cap
def test_the_real_adapter(command):
    status, text = command()
    device = default_device()
    assert status == 0
    assert str(device.info) in text
    assert "Test kernel: passed" in text
    assert ("Loop cap: none" in text) == (device._loop_cap is None)
    assert ("runs on the CPU" in text) == device.info.is_software


def test_each_adapter_has_a_verdict(machine, command):
    machine.adapters = [GPU, LAVAPIPE, OPENGL]
    status, text = command()
    assert status == 0
    assert "0: Big GPU (Vulkan), v7\n" in text
    assert "1: llvmpipe (Vulkan), software, v7\n" in text
    first, second, third = verdicts(text)
    assert first == "picked"
    assert second == "not picked: set PHYZ_GPU=1 to use it"
    assert third.startswith("not picked: OpenGL")
    machine.install.assert_not_called()


def test_the_variable_tells_twin_gpus_apart(machine, command, monkeypatch):
    machine.adapters = [GPU, adapter("Big GPU")]
    monkeypatch.setenv("PHYZ_GPU", "1")
    assert verdicts(command()[1]) == ["not picked: set PHYZ_GPU=0 to use it", "picked by PHYZ_GPU=1"]


def test_a_variable_that_matches_nothing_is_not_cured_by_a_download(machine, command, monkeypatch):
    machine.adapters = [GPU]
    monkeypatch.setenv("PHYZ_GPU", "radeon")
    attach_terminal(monkeypatch)
    status, text = command()
    assert status == 1
    assert "PHYZ_GPU=radeon matches no adapter" in text
    assert driver.INSTALL_HINT not in text
    machine.input.assert_not_called()


def test_a_loop_cap_is_reported_but_is_no_failure(machine, command):
    machine.adapters, machine.device._loop_cap = [LAVAPIPE], 65535
    status, text = command()
    assert status == 0
    assert "after 65,535 passes" in text
    assert "doctor --install" in text
    assert "is set" not in text


@pytest.mark.parametrize("variable", ["VK_DRIVER_FILES", "PHYZ_GPU"])
def test_a_variable_that_would_keep_the_old_driver_is_named(machine, command, monkeypatch, variable):
    machine.adapters, machine.device._loop_cap = [LAVAPIPE], 65535
    monkeypatch.setenv(variable, "0")
    assert f"{variable} is set" in command()[1]


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [(Mock(), "98 of 100 results are wrong"), (Mock(side_effect=GpuError("it broke")), "it broke")],
)
def test_a_failing_kernel(machine, command, kernel, reason):
    machine.adapters, machine.device.kernel = [GPU], kernel
    status, text = command()
    assert status == 1
    assert f"Test kernel: failed on Big GPU (Vulkan): {reason}" in text
    assert "passed" not in text


@pytest.mark.parametrize("found", [[], [OPENGL]])
@pytest.mark.parametrize("terminals", [(), ("stdin",), ("stdout",)])
def test_no_adapter_and_nobody_to_ask(machine, command, monkeypatch, found, terminals):
    machine.adapters = found
    attach_terminal(monkeypatch, terminals)
    status, text = command()
    assert status == 1
    assert driver.INSTALL_HINT in text
    machine.input.assert_not_called()
    machine.install.assert_not_called()


@pytest.mark.parametrize("answer", ["", "n", "yesterday", EOFError])
def test_only_a_yes_downloads(machine, command, monkeypatch, answer):
    attach_terminal(monkeypatch)
    machine.input.side_effect = [answer]
    assert command()[0] == 1
    assert str(driver.prefix()) in machine.input.call_args.args[0]
    machine.install.assert_not_called()


@pytest.mark.parametrize(("answer", "outcome"), [("y", 0), (" Yes ", 1)])
def test_a_yes_installs_and_a_new_process_gives_the_status(machine, command, monkeypatch, answer, outcome):
    attach_terminal(monkeypatch)
    machine.input.return_value, machine.rerun.return_value.returncode = answer, outcome
    assert command()[0] == outcome
    machine.install.assert_called_once()
    machine.rerun.assert_called_once_with([sys.executable, "-m", "phyz_env", "doctor"], stdin=subprocess.DEVNULL)


def test_no_offer_on_a_platform_without_the_driver(machine, command, monkeypatch):
    attach_terminal(monkeypatch)
    monkeypatch.setattr(driver, "can_install", lambda: False)
    assert command()[0] == 1
    machine.input.assert_not_called()


@pytest.mark.parametrize("variable", ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"])
def test_a_variable_that_hides_the_drivers_is_named(machine, command, monkeypatch, variable):
    attach_terminal(monkeypatch)
    monkeypatch.setenv(variable, "/gone.json")
    status, text = command()
    assert status == 1
    assert f"{variable}=/gone.json hides" in text
    machine.input.assert_not_called()


def test_a_cached_driver_that_does_not_load_is_named(machine, command, monkeypatch):
    attach_terminal(monkeypatch)
    monkeypatch.setattr(driver, "installed", lambda: driver.prefix() / "manifest.json")
    status, text = command()
    assert status == 1
    assert f"{driver.prefix()} did not load" in text
    machine.input.assert_not_called()


def test_the_flag_installs_before_the_search_for_adapters(machine, command):
    machine.install.side_effect = lambda: machine.adapters.append(LAVAPIPE)
    status, text = command("--install")
    assert status == 0
    assert verdicts(text) == ["picked"]
    machine.rerun.assert_not_called()


@pytest.mark.parametrize("arguments", [["--install"], []])
def test_a_failed_install_gives_its_reason(machine, command, monkeypatch, arguments):
    attach_terminal(monkeypatch)
    machine.input.return_value = "y"
    machine.install.side_effect = driver.InstallError("check the network")
    status, text = command(*arguments)
    assert status == 1
    assert "Install failed: check the network" in text
    machine.rerun.assert_not_called()
