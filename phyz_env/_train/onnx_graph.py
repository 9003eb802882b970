"""A policy as one ONNX graph, from raw observations to clipped actions."""

import json
import math
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from phyz_env._env.policy import Policy

_OPSET = 13  # An old one, so that the runtimes on robots read it.


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and gives its output's name. An input is such a name, or numbers."""
        output, names = f"{operator.lower()}_{len(self.nodes)}", []
        for k, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{output}_input_{k}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), names[-1]))
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output


def onnx_model(policy: Policy) -> ModelProto:
    node = _Graph()
    x = node("Div", node("Sub", "observations", policy.observation_mean), policy.observation_std)
    if policy.observation_clip is not None:
        x = node("Clip", x, -policy.observation_clip, policy.observation_clip)
    for layer, (weight, bias) in enumerate(zip(policy.weights, policy.biases, strict=True)):
        x = node("Gemm", _activated(node, x, policy.activation) if layer else x, weight, bias, transB=1)
    for operator, bound in (("Max", policy.action_low), ("Min", policy.action_high)):  # Clip takes only scalars.
        if np.isfinite(bound).any():
            x = node(operator, x, bound)
    node.nodes[-1].output[0] = "actions"

    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])]
        for name, size in (("observations", policy.sizes[0]), ("actions", policy.sizes[-1]))
    )
    graph = helper.make_graph(node.nodes, "policy", inputs, outputs, node.constants)
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="phyz-env"
    )
    facts = {name: getattr(policy, name) for name in ("task", "observation_key", "dt", "joints", "driven_joints")}
    helper.set_model_props(
        model, {name: x if isinstance(x, str) else json.dumps(x) for name, x in facts.items() if x is not None}
    )
    return model


def _activated(node: _Graph, x: str, activation: str | None) -> str:
    if activation is None:
        return x
    if activation == "swish":
        return node("Mul", x, node("Sigmoid", x))
    if activation == "gelu":
        cubic = node("Mul", x, node("Add", node("Mul", node("Mul", x, x), 0.044715), 1.0))
        curve = node("Tanh", node("Mul", cubic, math.sqrt(2 / math.pi)))
    elif activation == "gelu_erf":
        curve = node("Erf", node("Div", x, math.sqrt(2)))
    else:
        return node({"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}[activation], x)
    return node("Mul", node("Mul", x, node("Add", curve, 1.0)), 0.5)
