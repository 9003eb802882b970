"""These tests import the RL libraries, so they are collected only when their marker is asked for."""

import pytest


def pytest_ignore_collect(config):
    return None if "libraries" in config.getoption("markexpr").replace("not libraries", "") else True


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    """The libraries write their logs where they run."""
    monkeypatch.chdir(tmp_path)
