"""Measures MJX, resident and physics alone, in float32 with 4 solver and 8 line-search iterations.

Each model gets a process, so that the long compiles run side by side. They are then timed one at a time.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from ..timing import seconds_per_step
from ..worker import Worker

_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # The processes share the GPU.


def measure(visited: dict[str, dict[str, Any]], worlds: int) -> dict[str, dict[str, Any]]:
    """By task, the seconds to compile and the env steps per second, or else why MJX refused it."""
    print("Compiling MJX, which takes minutes.", flush=True)
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(partial(_compile_and_time, case, worlds), _ENVIRONMENT)))
            for name, case in visited.items()
        }
        results = {name: worker.result() for name, worker in workers.items()}
        for name, worker in workers.items():
            if "refused" in results[name]:
                print(f"MJX does not load {name}: {results[name]['refused']}", flush=True)
            else:
                results[name]["rate"] = worker.resume()
            worker.close()
    return results


def _compile_and_time(case: dict[str, Any], worlds: int) -> Iterator[Any]:
    import jax
    import mujoco
    from mujoco import mjx

    jax.config.update("jax_default_matmul_precision", "highest")
    source = mujoco.MjModel.from_xml_path(case["path"])
    source.opt.solver, source.opt.iterations, source.opt.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 4, 8
    try:
        model, blank = mjx.put_model(source), mjx.make_data(source)
    except NotImplementedError as error:
        yield {"refused": str(error)}
        return

    def env_step(state: Any, action: Any) -> Any:
        start = blank.replace(qpos=state[: source.nq], qvel=state[source.nq :], ctrl=action)
        end, _ = jax.lax.scan(lambda data, _: (mjx.step(model, data), None), start, length=case["frame_skip"])
        return end.qpos, end.qvel

    rows = np.arange(worlds) % case["states"].shape[1]
    batches = [jax.device_put((s[rows], a[rows])) for s, a in zip(case["states"], case["actions"], strict=True)]
    began = time.perf_counter()
    compiled = jax.jit(jax.vmap(env_step)).lower(*batches[0]).compile()
    yield {"compile": time.perf_counter() - began}
    yield worlds / seconds_per_step(lambda k: jax.block_until_ready(compiled(*batches[k])), warm_steps=1)
