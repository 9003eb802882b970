"""`phyz-env verify` on folders, and with --load-only."""

import json
import subprocess
import sys

import mujoco
import pytest
from children import child_environment

from phyz_env._assets import MODELS
from phyz_env._cli import main


@pytest.fixture
def folder(tmp_path):
    files = {
        "robot/scene.XML": '<mujoco><include file="part.xml"/></mujoco>',
        "robot/part.xml": (MODELS / "pendulum.xml").read_text(),
        "robot/package.xml": "<package/>",
        "broken.urdf": "<robot>",
        "empty.xml": "<mujoco></mujoco>",
    }
    (tmp_path / "robot").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_path(str(MODELS / "cartpole.xml")), str(tmp_path / "compiled.mjb"))
    (tmp_path / "torn.mjb").write_bytes((tmp_path / "compiled.mjb").read_bytes()[:500])
    return str(tmp_path)


def table(text):
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[:-2])
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_loading_lists_each_whole_model_with_its_fate(folder, capsys):
    assert main(["verify", folder, "--load-only"]) == 1
    results = {name: row["Result"].split(":")[0] for name, row in table(capsys.readouterr().out).items()}
    assert results == {
        "broken.urdf": "error",
        "compiled.mjb": "loads",
        "empty.xml": "refused",
        "robot/scene.XML": "loads",
        "torn.mjb": "error",
    }


def test_models_are_verified_and_timed_side_by_side(folder, capsys, tmp_path):
    options = ["--match", "scene|compiled", "--states", "50", "--num-envs", "8", "--jobs", "2"]
    assert main(["verify", folder, *options, "--save", str(tmp_path / "results.json")]) == 0
    rows, saved = table(capsys.readouterr().out), json.loads((tmp_path / "results.json").read_text())["models"]
    assert list(rows) == [model["Model"] for model in saved] == ["compiled.mjb", "robot/scene.XML"]
    for row, model in zip(rows.values(), saved, strict=True):
        assert row["Result"] == "passes"
        assert 0 < float(row["Median"]) < 1e-5
        assert all(row.values())
        assert row["Median"] in model["Report"]


def test_kinds_that_no_pose_reached_are_listed_under_the_table(tmp_path, capsys):
    body = '<body pos="0 0 1"><joint/><geom size="0.1" pos="0.2 0 0"/></body>'
    (tmp_path / "high.xml").write_text(
        f'<mujoco><worldbody><geom type="plane" size="0 0 1"/>{body}</worldbody></mujoco>'
    )
    assert main(["verify", str(tmp_path), "--states", "10", "--num-envs", "8"]) == 0
    assert "not compared:\n- high.xml: plane-sphere contact\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("targets", "status", "last"),
    [
        ("robot", 0, "1 of 1 models load."),
        ("robot/part.xml compiled.mjb cartpole", 0, "3 of 3 models load."),
        ("empty.xml", 1, "0 of 1 models load."),
        ("robot broken.urdf", 1, "1 of 2 models load."),
    ],
)
def test_loading_succeeds_only_if_every_model_loads(folder, targets, status, last, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    assert main(["verify", "--load-only", *targets.split()]) == status
    assert capsys.readouterr().out.splitlines()[-1] == last


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("loop.xml", b'<mujoco><include file="loop.xml"/></mujoco>'),
        ("blank.urdf", b""),
        ("unmarked.xml", (MODELS / "pendulum.xml").read_text().encode("utf-16-le")),
    ],
    ids=["includes itself", "empty", "unreadable"],
)
def test_a_broken_model_is_not_passed_over(folder, name, contents, capsys, tmp_path):
    (tmp_path / "robot" / name).write_bytes(contents)
    assert main(["verify", str(tmp_path / "robot"), "--load-only"]) == 1
    assert table(capsys.readouterr().out)[name]["Result"].startswith("error")


def test_only_loading_needs_no_adapter(folder):
    def status(*options):
        command = [sys.executable, "-m", "phyz_env", "verify", f"{folder}/robot", *options]
        environment = child_environment() | {"PHYZ_GPU": "abacus"}
        return subprocess.run(command, env=environment, capture_output=True).returncode

    assert (status("--load-only"), status()) == (0, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (". --match nothing --load-only", "found no model to check under ."),
        (". --match ( --load-only", "is not a regular expression"),
        ("gone.xml --load-only", "no model file 'gone.xml'"),
        ("Ant-v5 --load-only", "Ant-v5 is a task"),
        ("pendulum --jobs 2", "--jobs needs a folder"),
    ],
)
def test_what_is_refused(folder, line, message, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    assert main(["verify", *line.split()]) == 2
    assert message in capsys.readouterr().err
