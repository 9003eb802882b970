"""The README and docs/ hold: their Python runs, their commands parse, and their links and quoted messages exist."""

import argparse
import ast
import json
import re
import runpy
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from docs.pages import PAGES, ROOT
from libraries.local_ray import local_ray

from docs import pages
from phyz_env import Policy
from phyz_env._cli import main

LIBRARIES = {"ray", "rsl_rl", "skrl", "stable_baselines3", "tensordict", "tianshou", "torchrl"}
# tests/libraries runs each block of this page alone, and watches it learn. Only the one that is no recipe runs here.
RECIPES, NO_RECIPE = "libraries.md", "Wrappers"
# What stands in for a published file, or for one of the reader's own.
STAND_INS = {
    "so101.urdf": Path(__file__).with_name("arm.urdf"),
    ".urdf": Path(__file__).with_name("robot.urdf"),
    ".xml": Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml",
}
# What must hold of a page's variables, beyond its own assertions.
OUTCOMES = {
    "tasks.md": "env.reset(seed=0)[0] in env.observation_space",
    "tutorial.md": "after < 0.02 < 0.2 < before",
    "libraries.md": "test_envs.obs_rms.count > 50 * envs.num_envs",
}

each_page = pytest.mark.parametrize("name", PAGES)


def program(name):
    return pages.program(PAGES[name], NO_RECIPE if name == RECIPES else None)


def pages_with_python():
    for name in PAGES:
        tree = program(name)
        if tree.body:
            marks = [pytest.mark.libraries] if pages.imports(tree) & LIBRARIES else []
            if "Ant-v5" in pages.strings(tree):
                marks.append(pytest.mark.xdist_group("Ant-v5"))
            yield pytest.param(name, marks=marks)


@pytest.fixture(autouse=True)
def leaving_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    threads, ids = torch.get_num_threads(), set(gymnasium.registry)
    yield
    torch.set_num_threads(threads)
    for name in set(gymnasium.registry) - ids:
        del gymnasium.registry[name]


def write_stand_ins(tree):
    for file in (Path(word) for word in pages.strings(tree) if re.fullmatch(r"(\./)?\w[\w/]*\.(urdf|xml)", word)):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(STAND_INS.get(file.name, STAND_INS[file.suffix]), file)


@pytest.mark.parametrize("name", list(pages_with_python()))
def test_the_python_runs_from_top_to_bottom(name, monkeypatch):
    tree, names = program(name), {}
    write_stand_ins(tree)
    with ExitStack() as stack:
        if "ray" in pages.imports(tree):
            monkeypatch.setenv("PYTHONPATH", str(ROOT))
            ray = stack.enter_context(local_ray(num_cpus=1, num_gpus=0))
            monkeypatch.setattr(ray, "init", lambda *args, **keywords: None)  # The page gets this instance.
        exec(compile(tree, PAGES[name], "exec"), names)
        if name in OUTCOMES:
            assert eval(OUTCOMES[name], names)


def test_every_recipe_is_run_with_its_library():
    tests = "".join(map(pages.text, (ROOT / "tests/libraries").glob("test_*.py")))
    run = set(re.findall(r'\brun(?:\(|, )"([^"]+)"', tests))
    assert sorted(block.heading for block in pages.blocks(PAGES[RECIPES], "python")) == sorted([*run, NO_RECIPE])


def test_the_tutorials_commands_train_and_export_a_policy(capsys):
    write_stand_ins(program("tutorial.md"))
    Path("reach.py").write_text(pages.blocks(PAGES["tutorial.md"], "python")[0].code)
    verify, train, rollout, export = (words[1:] for words in pages.commands(PAGES["tutorial.md"]))
    assert main([*verify, "--states", "20"]) == 0
    small = shlex.split("--seconds 3600 --updates 12 --eval-every 1000 --num-envs 64 --eval-episodes 16")
    assert main(train + small) == 0
    capsys.readouterr()

    returns = []
    for command in (rollout, rollout[:-2]):
        assert main([*command, "--num-envs", "16", "--steps", "75", "--set", "clip_actions=true", "--json"]) == 0
        returns.append(json.loads(capsys.readouterr().out)["returns"]["mean"])
    assert returns[0] > returns[1] + 15

    assert main(export) == 0
    session, observations = onnxruntime.InferenceSession(export[-1]), np.float32([[0.1, -0.05, 0.02, 0.1]])
    (actions,) = session.run(None, {"observations": observations})
    np.testing.assert_allclose(actions, Policy.load(export[-2])(observations), atol=1e-5)
    facts = session.get_modelmeta().custom_metadata_map
    assert (json.loads(facts["driven_joints"]), float(facts["dt"])) == (["shoulder", "elbow"], 0.02)


class Verdict(BaseException):
    """Ends a command once its arguments are parsed."""


def complaint(words):
    """What the command's own parser has against it, or None. Nothing after the parsing runs."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(self, *args):
        parse(self, *args)
        raise Verdict(None)

    def refuse(self, status=0, message=None):
        raise Verdict(message)

    if words[:2] == ["python", "scripts/run.py"] and words[2:3] in (["test"], ["setup"]):
        return None  # These go on to pytest and pip.
    program = re.match(r"phyz-env|python (-m )?\S+", " ".join(words))[0].split()
    arguments, script = words[len(program) :], program[-1]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Verdict) as verdict:  # noqa: PT012
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        patch.setattr(argparse.ArgumentParser, "exit", refuse)
        patch.setattr(sys, "argv", [script, *arguments])
        if script in ("phyz-env", "phyz_env", "scripts/run.py"):
            main(arguments)
        elif "-m" in program:
            runpy.run_module(script, run_name="__main__")
        elif "parse_args" in pages.text(ROOT / script):
            patch.syspath_prepend((ROOT / script).parent)
            runpy.run_path(str(ROOT / script), run_name="__main__")
        else:
            raise Verdict(None)
    return verdict.value.args[0]


@each_page
def test_the_commands_parse(name):
    for words in pages.commands(PAGES[name]):
        assert complaint(words) is None, words
    for words in pages.mentioned_commands(PAGES[name]):
        found = complaint(words)
        assert found is None or "arguments are required" in found, words


@pytest.mark.parametrize(
    "line",
    [
        "phyz-env rollout Ant-v5 --worlds 3",
        "python scripts/run.py play Ant-v5",
        "phyz-env train Ant-v5 --seconds long",
        "python -m scripts.bench compute --slow",
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    assert "error" in complaint(line.split())


@each_page
def test_the_links_resolve(name):
    page, broken = PAGES[name], []
    for link in pages.links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and pages.anchors(target).count(anchor) != 1):
            broken.append(link)
    assert not broken


@each_page
def test_no_block_escapes_the_tests(name):
    found = pages.blocks(PAGES[name])
    assert pages.text(PAGES[name]).count("```") == 2 * len(found)
    assert {block.language for block in found} <= {"python", "sh", "text"}


def test_the_readme_links_every_page():
    linked = {Path(link).name for link in pages.links(PAGES["README.md"])}
    assert set(PAGES) - linked == {"README.md"}


def test_the_messages_to_look_up_are_the_packages():
    """The first cell of a row quotes a message, with … for the parts that vary."""
    quotes = re.findall(r"^\| `([^`]+)` \|", pages.text(PAGES["troubleshooting.md"]), re.MULTILINE)
    sources = (ast.parse(pages.text(path)) for path in (ROOT / "phyz_env").rglob("*.py"))
    messages = "\n".join(string for tree in sources for string in pages.strings(tree))
    assert len(quotes) > 20
    assert not [part for quote in quotes for part in quote.split("…") if part.strip() not in messages]
