"""A mistake in a task gets an error that names the user's file and line, and says what to do."""

import re
import runpy

import pytest

import phyz_env
from phyz_env.tasks import TaskError

SOURCE = """\
import collections, math, types
import numpy as np
from gymnasium.spaces import Box
from phyz_env.tasks import Task
KEPT, RNG = [], np.random.default_rng(0)
class Counter: count = 0
class Base(Task):
    xml_file = "pendulum"
    memory, tables = {{"goal": 2}}, {{"clips": np.zeros((9000, 2))}}
    weight: float = 1.0
    history, rng = [], np.random.default_rng(0)
    def reset(self, world): KEPT[:] = [world.random.uniform()]
    def reward(self, world): return {{"up": world.qpos[0]}}
    def observe(self, world): return world.qpos
    frames, filters = collections.deque(maxlen=3), [types.SimpleNamespace(y=0.0), Counter()]
class Mine(Base):
    def {method}(self, world):
        x = world.qpos[0] if hasattr(world, "qpos") else None
        {line}
"""
DEF, BODY = 17, 19

ON_THE_LINE = [
    ("reward", "if x > 0: return 1.0", "use np.where"),
    ("reward", "return 1.0 if x == 0 else 0.0", "use np.where"),
    ("reward", "return 1.0 if self.weight else 0.0", "use np.where"),
    ("reward", "return max(x, 0)", "np.maximum"),
    ("terminated", "return 0 < x < 1", r"& \| ~"),
    ("terminated", "return x > 0 | x < 1", "parentheses"),
    ("reward", "return math.sin(x)", "np.sin for math.sin"),
    ("reward", "return int(x)", "not a Python number"),
    ("reward", "return np.median(world.qpos)", "np.median does not work.*clip"),
    ("reward", "np.clip(x, 0, 1, out=x)", "np.clip with out= does not work"),
    ("reward", "return np.sinh(x)", "np.sinh does not work"),
    ("reward", "return np.sum([x > 0, x > 1])", r"sum\(\[a, b\]\)"),
    ("reward", "return np.clip(np.array([x, x]), 0, 1)", "np.stack"),
    ("reward", "return np.exp(np.array([1.0, x]))", "np.stack"),
    ("reward", "return np.array([x, x], dtype=np.float32)", "np.stack"),
    ("reward", "y = np.zeros(2); y[0] = x", "np.stack"),
    ("reward", "y = np.zeros(2); y += x", r"x = x \+ y"),
    ("reward", "return world.qpos[world.qpos > 0]", "condition cannot be an index"),
    ("reward", "return np.arange(3)[x]", "declare .*in tables"),
    ("reward", "return [1, 2][x]", "np.stack"),
    ("reward", "return world.qpos[x:]", r"np.arange\(n\)"),
    ("reward", "return world.tables['clip']", "declares no table 'clip'; did you mean 'clips'"),
    ("reward", "return np.sum(world.tables['clips'])", "at most 16384 values of a table"),
    ("reward", "return world.tables['clips'][20000]", "IndexError"),
    ("reward", "return world.persistent['goal']", r"use world.memory\['goal'\]"),
    ("reward", "return world.xpos", r"use world.body\(name\).xpos"),
    ("reward", "return world.site_xpos", r"use world.site\(name\).xpos"),
    ("reward", "return world.sensordata", r"use world.sensor\(name\)"),
    ("reward", "return world.body_mass", "use world.model.body_mass"),
    ("reward", "return world.efc_force", "cannot read that field of MjData"),
    ("reward", "return world.body('pole').mass", r"use world.model.body\(name\).mass"),
    ("reward", "return world.geom('bob').pos", r"use world.geom\(name\).xpos, or world.model.geom"),
    ("update", "world.tables['clips'][x, 0] = 1", "read-only"),
    ("update", "world.memory['goal'][x][...] = 1", r"x\[i, j\] for"),
    ("update", "world.repeat(lambda: None, lambda: x > 0)", "only in reset"),
    ("reward", "return world.data.qpos", "as in world.qpos"),
    ("reward", "return x * np.nan", "NaN"),
    ("reward", "return world.qpos[5]", "IndexError"),
    ("reward", "return world.body('pol').xpos[0]", "no body 'pol'.*'pole'"),
    ("reward", "return world.joint('knee').qpos", "no joint 'knee'"),
    ("reward", "return world.body('pole').xpso", "did you mean 'xpos'"),
    ("reward", "return world.geom('bob').touches('floor')", r"world.geom\(name\)"),
    ("reward", "return world.memory['timer']", "declares no memory 'timer'"),
    ("reward", "return KEPT[0] + x", "another call.*world.memory"),
    ("reward", "self.last = x", "self.last cannot be set.*world.memory"),
    ("reward", "world.memory['goal'] = 0", "cannot be changed in reward.*update"),
    ("reward", "return world.random.uniform()", "reward cannot draw"),
    ("reward", "return world.previous.body('pole').linvel", "not known in world.previous"),
    ("observe", "world.qpos[0] = 0", "read-only"),
    ("observe", "return world.previous.qpos", "no previous world"),
    ("control", "world.qpos = 0", "qpos cannot be changed in control; change it in reset"),
    ("control", "return world.actuator_force", "not known in control"),
    ("reset", "world.qpso = 0", "did you mean 'qpos'"),
    ("reset", "world.qpos = [1, 2]", r"shape \(2,\) in a place of shape \(1,\)"),
    ("reset", "world.memory['goal'] = np.zeros(3)", r"shape \(3,\) in a place of shape \(2,\)"),
    ("reset", "world.memory.goal = 1", r"world.memory\['goal'\]"),
    ("reset", "world.body('pole').mocap_pos = 0", "mocap="),
    ("reset", "world.model.opt.timestep = 1", "cannot change the model"),
    ("reset", "world.model.body('pole').mass[0] = 1", "read-only"),
    ("reset", "world.random.randint(3)", "did you mean 'integers'"),
    ("reset", "world.random.integers(3, 3)", "whole bounds"),
    ("reset", "world.random.choice(3, p=[1, 2])", "3 weights"),
    ("reset", "world.random.uniform(size=10**6)", "at most 16384"),
]
ON_THE_METHOD = [
    ("reward", "x * 2", "returned nothing"),
    ("control", "world.qvel += 1", "returned nothing, but must return the controls"),
    ("control", "return [x, x]", r"shape \(1,\), but gave the shape \(2,\)"),
    ("reward", "return {'near': world.memory['goal']}", "'near' must be one number.*np.sum"),
    ("reward", "return {'near': None}", "'near': expected numbers"),
    ("terminated", "return x", "one condition"),
    ("reset", "return world.qpos, world.qvel", "in place"),
    ("observe", "return {}", "empty"),
    ("observe", "return {1: x}", "strings"),
    ("info", "return {'diverged': x}", "the env's own"),
    ("step_info", "return {'up': x}", "'up' twice"),
    ("update", "self.history.append(1)", "changes self.history"),
    ("update", "self.rng.random()", "changes self.rng.*world.random"),
    ("update", "self.frames.append(x)", "changes self.frames"),
    ("update", "self.filters[0].y += x", "changes self.filters"),
    ("update", "self.filters[1].count += 1", "changes self.filters"),
    ("is_done", "return x > 0", "did you mean 'terminated'"),
    ("get_info", "return 1", "did you mean 'info'"),
    ("is_truncated", "return x > 0", "did you mean 'truncated'"),
    ("truncated", "return x", "one condition"),
    ("tables", "return {'clip': [1, np.inf]}", r"'clip': .* finite .* \[1\]"),
    ("persistent", "return {'goal': 2}", "in both memory and persistent"),
    ("terminate", "return x > 0", "did you mean 'terminated'"),
    ("memory", "return {'goal': 0.0}", "'goal': a shape must be"),
    ("action_space", "return Box(-1, 1, (2,))", "2 actions need a method control"),
]


def written(folder, method, line):
    (path := folder / "mine.py").write_text(SOURCE.format(method=method, line=line))
    return runpy.run_path(str(path), run_name="mine")["Mine"]


@pytest.mark.parametrize(
    ("number", "method", "line", "message"),
    [(BODY, *case) for case in ON_THE_LINE] + [(DEF, *case) for case in ON_THE_METHOD],
)
def test_a_mistake_is_located(number, method, line, message, tmp_path):
    start = re.escape(f"{tmp_path / 'mine.py'}:{number}: in Mine.{method}: ")
    with pytest.raises(TaskError, match=f"^{start}.*({message})") as caught:
        phyz_env.make_vec(written(tmp_path, method, line))
    assert str(caught.value).endswith(line if number == BODY else f"def {method}(self, world):")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("frameskip", "'frame_skip'"),
        ("max_steps", "'max_episode_steps'"),
        ("vary", "env_keywords"),
        ("observation_space", "observe returns"),
    ],
)
def test_a_setting_that_nothing_reads_gets_a_warning(name, hint, tmp_path):
    task = type("Other", (written(tmp_path, "reset", "pass"),), {name: 4})
    with pytest.warns(RuntimeWarning, match=f"Other.{name} has no effect.*{hint}"):
        phyz_env.make_vec(task)


@pytest.mark.parametrize(
    ("attributes", "keywords", "message"),
    [
        (
            {"__annotations__": {"ground": float}, "ground": 0.3},
            {},
            "Other.ground has the name of a keyword of the env",
        ),
        ({"size": 1.0}, {"size": 2.0}, "annotate it"),
        ({}, {"wieght": 2.0}, "did you mean 'weight'"),
        ({}, {"keyframe": "upright"}, "keyframe: str ="),
        ({"xml_file": None}, {}, "has no xml_file"),
        ({"memory": {"dt": 1}}, {}, "memory 'dt' has the name of an attribute"),
        ({"keyframe": "home"}, {}, "no keyframe 'home'"),
    ],
)
def test_a_bad_declaration_is_refused(attributes, keywords, message, tmp_path):
    task = type("Other", (written(tmp_path, "reset", "pass"),), attributes)
    with pytest.raises((TypeError, ValueError), match=message):
        phyz_env.make_vec(task, **keywords)
