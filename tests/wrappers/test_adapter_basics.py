"""What the adapters do that needs no library, and the benchmark."""

import importlib
import sys

import numpy as np
import pytest
from env.lockstep import assert_same_bits, random_actions

import phyz_env
from phyz_env.adapters.tianshou import TianshouVectorEnv
from scripts.bench import adapters as adapter_bench
from scripts.bench.command import main as bench

TASK = "Hopper-v5"


@pytest.mark.parametrize(("module", "library"), [("sb3", "stable_baselines3"), ("rsl_rl", "rsl_rl")])
def test_a_missing_library_names_its_extra(monkeypatch, module, library):
    for name in list(sys.modules):
        if name.startswith((library, f"phyz_env.adapters.{module}")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=rf"{library}.*extra \[{module.replace('_', '-')}\]"):
        importlib.import_module(f"phyz_env.adapters.{module}")


def test_an_adapter_refuses_another_mode_and_keywords_that_would_have_no_effect():
    with pytest.raises(ValueError, match="needs autoreset_mode='Disabled', got 'NextStep'"):
        TianshouVectorEnv(phyz_env.make_vec(TASK, 2))
    with pytest.raises(ValueError, match="needs autoreset_mode='Disabled', got 'SameStep'"):
        TianshouVectorEnv(TASK, 2, autoreset_mode="SameStep")
    envs = phyz_env.make_vec(TASK, 2, autoreset_mode="Disabled")
    for keywords in ({"num_envs": 3}, {"healthy_reward": 2}):
        with pytest.raises(TypeError, match=f"{next(iter(keywords))} can only be given with a task's id"):
            TianshouVectorEnv(envs, **keywords)
    with pytest.raises(TypeError, match="got list"):
        TianshouVectorEnv([lambda: envs])


def test_tianshous_rows_follow_the_order_of_the_ids():
    envs, plain = TianshouVectorEnv(TASK, 4, full_info=True), phyz_env.make_vec(TASK, 4, autoreset_mode="Disabled")
    ids, action = [3, 0], random_actions(plain, 1)[0]
    assert_same_bits(envs.reset(seed=0)[0], plain.reset(seed=0)[0])
    (*arrays, infos), (*expected, info) = envs.step(action[ids], ids), plain.step(action)
    assert_same_bits(tuple(arrays), tuple(array[ids] for array in expected))
    assert [each["x_velocity"] for each in infos] == info["x_velocity"][ids].tolist()
    assert envs.get_env_attr("_elapsed_steps") == [1, 0, 0, 1]
    assert_same_bits(envs.reset([2, 0])[0], plain.reset()[0][[2, 0]])
    envs.set_env_attr("_elapsed_steps", 7, 1)
    assert envs.get_env_attr("_elapsed_steps") == [0, 7, 0, 1]


@pytest.mark.parametrize(
    ("ids", "rows", "kind", "message"),
    [
        ([1, 1], 2, ValueError, "named once"),
        ([0, 3], 2, IndexError, "there are 3 worlds"),
        ([True, False, True], 3, TypeError, "integers"),
        ([0, 1], 1, ValueError, r"shape \(2, 3\), got \(1, 3\)"),
    ],
)
def test_bad_ids(ids, rows, kind, message):
    envs = TianshouVectorEnv(TASK, 3)
    envs.reset()
    with pytest.raises(kind, match=message):
        envs.step(np.zeros((rows, 3)), ids)


def test_the_benchmark_goes_on_without_a_library(monkeypatch, capsys):
    cases = [case for case in adapter_bench.CASES if case.module in ("numpy", "torch")]
    monkeypatch.setattr(adapter_bench, "CASES", [cases[0]._replace(name="Absent", module="no_such_library"), *cases])
    bench(["adapters", TASK, "--num-envs", "8", "--seconds", "0"])
    out = capsys.readouterr().out
    assert "Not measured: Absent (ModuleNotFoundError" in out
    assert all(f"| {case.name} | {case.mode} |" in out for case in cases)


def test_the_benchmark_reports_a_failure_after_the_other_cases(monkeypatch, capsys):
    good = adapter_bench.CASES[0]
    monkeypatch.setattr(adapter_bench, "CASES", [good._replace(name="Broken", build=lambda *_: 1 / 0), good])
    with pytest.raises(SystemExit, match=f"Broken failed on {TASK}: ZeroDivisionError"):
        bench(["adapters", TASK, "--num-envs", "8", "--seconds", "0"])
    assert f"| {good.name} |" in capsys.readouterr().out
