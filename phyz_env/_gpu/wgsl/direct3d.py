"""Rewrites valid WGSL that naga 29 would translate to HLSL which does not compile."""

import re

from phyz_env._gpu.wgsl.reflect import strip_comments

_ALIAS = re.compile(r"\balias\s+(\w+)\s*=\s*([^;]*?)\s*;")
_VECTOR = re.compile(r"vec[234](?:[fhiu]|\s*<\s*(\w+)\s*>)")
_EMPTY_CALL = re.compile(r"\b(\w+(?:<\w+>)?)\(\)")
_NUMBERS = ("f16", "f32", "f64", "i32", "u32")


def for_direct3d(source: str) -> str:
    """Spells the zero of each numeric scalar or vector `T(0)` in place of `T()`. Lines keep their numbers.

    For `T()`, naga defines a function that is named after the type in HLSL, and it does so once for each spelling of
    the type in WGSL. So `vec3f()` beside `vec3<f32>()`, or beside an alias, defines one function twice.
    """
    aliases = dict(_ALIAS.findall(strip_comments(source)))

    def is_numeric(name: str, depth: int = 0) -> bool:
        if name in aliases:
            return depth < len(aliases) and is_numeric(aliases[name], depth + 1)  # The compiler reports a cycle.
        if vector := _VECTOR.fullmatch(name):
            return vector[1] is None or is_numeric(vector[1], depth)
        return name in _NUMBERS

    return _EMPTY_CALL.sub(lambda call: f"{call[1]}(0)" if is_numeric(call[1]) else call[0], source)
