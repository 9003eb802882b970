"""Writes a policy as one ONNX graph, from raw observations to clipped actions."""

import argparse
import importlib.util
import inspect
import warnings
from dataclasses import replace
from typing import Any

from phyz_env._cli.options import add_set_argument, env_keywords
from phyz_env._env.config import checked_config
from phyz_env._env.policy import Policy, control_facts
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._files import checked_path, replacing, writing
from phyz_env._tasks import TASK_IDS, plain_id
from phyz_env._tasks.base import task_id
from phyz_env._tasks.resolve import over_env_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help="an .npz policy, or a built-in one such as Ant-v5")
    parser.add_argument("out", metavar="OUT.onnx", help="the file to write")
    parser.add_argument(
        "--task", metavar="TASK_OR_FILE", help="gives the joints and the control period, where the policy lacks them"
    )
    add_set_argument(parser)
    parser.set_defaults(gpu=None)


def run(args: argparse.Namespace) -> int:
    if not args.out.lower().endswith(".onnx"):
        raise ValueError(f"the file to write must end in .onnx, got {args.out!r}")
    if args.set and args.task is None:
        raise ValueError("--set needs --task")
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("export needs onnx: install phyz-env with its extra [train]")
    from phyz_env._train.onnx_graph import onnx_model

    policy = Policy.load(args.policy)
    is_built_in = plain_id(args.policy) in TASK_IDS and not checked_path(args.policy).is_file()
    if task := args.task or (args.policy if is_built_in else None):
        policy = _with_facts(policy, env_keywords(task, args))
    if lacking := [name for name in ("dt", "joints", "driven_joints") if getattr(policy, name) is None]:
        warnings.warn(f"{args.policy} has no {', '.join(lacking)} for the metadata: --task gives them", stacklevel=1)
    with replacing(args.out) as draft, writing(args.out):
        draft.write_bytes(onnx_model(policy).SerializeToString())
    period = "" if policy.dt is None else f", every {policy.dt:g} s"
    print(f"Saved {args.out}, which maps {policy.sizes[0]} observations to {policy.sizes[-1]} actions{period}.")
    return 0


def _with_facts(policy: Policy, keywords: dict[str, Any]) -> Policy:
    """Loads the env's model, which needs no adapter."""
    bound = inspect.signature(PhyzVectorEnv).bind(**over_env_keywords(keywords["task"], keywords))
    bound.apply_defaults()
    others = bound.arguments.pop("keywords")
    config = checked_config(bound.arguments, others)
    if keywords["task"] and policy.task not in (None, task_id(config.task)):
        raise ValueError(f"the policy is for {policy.task}, not {task_id(config.task)}")
    described = replace(policy, **(facts := control_facts(config)))
    for name in facts:
        if (own := getattr(policy, name)) not in (None, given := getattr(described, name)):
            raise ValueError(f"the policy has {name}={own}, but --task has {given}")
    return described
