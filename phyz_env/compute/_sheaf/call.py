"""Carries out one call: checks `out` and `batch`, places the data, and submits or records the commands."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import DeviceMismatchError
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.tensor import Tensor, check_host_out
from phyz_env.compute._batch import Batch
from phyz_env.compute._sheaf.checks import narrow, reals
from phyz_env.compute._sheaf.graph import Graph
from phyz_env.compute._sheaf.plan import Plan, check_size

Array = NDArray[Any] | Tensor
ResultType = tuple[tuple[int, ...], type]  # A result's shape in one world, and its dtype.


def as_vectors(graph: Graph, x: Any) -> Array:
    """`x` as a float32 array or tensor of one or many worlds."""
    vectors: Array
    if isinstance(x, Tensor):
        runtime.check_tensor(graph.device, x, "x")
        if x.dtype != np.float32:
            raise TypeError(f"x must be float32, got {x.dtype}")
        vectors = x
    else:
        vectors = reals(x, "x")
    nodes, dim = graph.num_nodes, graph.dim
    if len(vectors.shape) > 3 or vectors.shape[-2:] != (nodes, dim):
        raise ValueError(f"x must have shape ({nodes}, {dim}) or (B, {nodes}, {dim}), got {vectors.shape}")
    check_size(graph.device, math.prod(vectors.shape), "x")
    return vectors if isinstance(vectors, Tensor) else narrow(vectors)


def call(
    graph: Graph,
    name: str,
    build: Callable[..., None],
    inputs: Mapping[str, Array],
    layouts: Sequence[ResultType],
    out: Sequence[Any] | None,
    batch: Batch | None,
) -> list[Any]:
    """Runs or records `build(graph, plan, *inputs, *results)`, and gives the results."""
    device, x = graph.device, inputs["x"]
    runtime.check_usable(device)
    results = [(x.shape[:-2] + shape, np.dtype(dtype)) for shape, dtype in layouts]
    if batch is not None:
        _check_batch(device, batch)
    else:
        for argument, data in inputs.items():
            if isinstance(data, Tensor):
                runtime.storage(data).check_input(argument)
    for shape, _ in results:
        check_size(device, math.prod(shape), f"the result of {name}")
    if out is not None:
        _check_out(device, out, results, inputs, recorded=batch is not None)
    resident = batch is not None or isinstance(x if out is None else out[0], Tensor)

    made: list[Tensor] = []
    try:
        if out is None or not resident:
            for shape, dtype in results:
                made.append(device.empty(shape, dtype) if resident else runtime.scratch(device, shape, dtype))
        tensors = made or list(out or ())
        plan = Plan(graph.library)
        if any(tensor.nbytes for tensor in tensors):
            build(graph, plan, *(_place(device, data) for data in inputs.values()), *tensors)
        if batch is not None:
            batch._record(plan.commands, tensors, name)
            for tensor in made:
                batch._adopt(tensor)
        elif resident:
            runtime.submit(device, plan.commands)
        else:
            with runtime.submit_read(device, plan.commands, tensors) as arrays:
                if out is None:
                    return [fresh_copy(array) for array in arrays]
                for target, array in zip(out, arrays, strict=True):
                    copy_into(target, array)
                return list(out)
        return tensors
    except BaseException:
        for tensor in made:
            tensor.release()
        raise


def _place(device: Device, data: Array) -> Tensor:
    if isinstance(data, Tensor):
        return data
    tensor = runtime.scratch(device, data.shape, data.dtype)
    runtime.upload(device, tensor, data)
    return tensor


def _check_batch(device: Device, batch: Batch) -> None:
    if not isinstance(batch, Batch):
        raise TypeError(f"batch must be the result of Device.batch, got {type(batch).__name__}")
    batch._check()
    if batch.device is not device:
        raise DeviceMismatchError(f"batch must be on {device!r}, but is on {batch.device!r}")


def _check_out(
    device: Device,
    out: Sequence[Any],
    results: Sequence[tuple[tuple[int, ...], np.dtype[Any]]],
    inputs: Mapping[str, Array],
    *,
    recorded: bool,
) -> None:
    if not isinstance(out, tuple | list):
        raise TypeError(f"out must be a tuple of {len(results)} arrays or Tensors, got {type(out).__name__}")
    if len(out) != len(results):
        raise ValueError(f"out must hold {len(results)} arrays or Tensors, got {len(out)}")
    others = {name: data for name, data in inputs.items() if isinstance(data, Tensor)}
    for i, (target, (shape, dtype)) in enumerate(zip(out, results, strict=True)):
        if not recorded and not isinstance(out[0], Tensor):
            check_host_out(target, shape, dtype)
            continue
        name = "out" if len(out) == 1 else f"out[{i}]"
        runtime.check_tensor(device, target, name)
        if target.dtype != dtype:
            raise TypeError(f"{name} must be {dtype}, got {target.dtype}")
        if target.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {target.shape}")
        for other, tensor in others.items():
            if runtime.overlaps(target, tensor):
                raise ValueError(f"{name} must not share memory with {other}")
        others[name] = target
