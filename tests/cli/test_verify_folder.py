"""The script that checks a folder of models."""

import pytest

from phyz_env._assets import MODELS
from scripts import verify_folder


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
    return str(tmp_path)


def table(text):
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[:-2])
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_loading_lists_each_whole_model_with_its_fate(folder, capsys):
    assert verify_folder.main([folder, "--load-only"]) == 1
    results = {name: row["Result"].split(":")[0] for name, row in table(capsys.readouterr().out).items()}
    assert results == {"broken.urdf": "error", "empty.xml": "refused", "robot/scene.XML": "loads"}


def test_a_model_is_verified_and_timed(folder, capsys):
    assert verify_folder.main([folder, "--match", "scene", "--states", "50", "--num-envs", "8"]) == 0
    (row,) = table(capsys.readouterr().out).values()
    assert row["Result"] == "passes"
    assert 0 < float(row["Median"]) < 1e-5
    assert all(row.values())
