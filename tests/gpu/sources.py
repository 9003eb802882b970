"""Kernels that several of the runtime's tests use."""


def wgsl(declarations, body, size="64"):
    """A kernel whose `body` sees its index as `i`. The declarations get bindings in their order."""
    bindings = "\n".join(f"@group(0) @binding({i}) {line};" for i, line in enumerate(declarations))
    return f"""{bindings}
@compute @workgroup_size({size})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {{
    let i = id.x;
    {body}
}}"""


def read(name, kind="f32"):
    return f"var<storage, read> {name}: array<{kind}>"


def write(name, kind="f32"):
    return f"var<storage, read_write> {name}: array<{kind}>"


DOUBLE = wgsl([read("x"), write("y")], "if i < arrayLength(&y) { y[i] = 2.0 * x[i]; }")
ADD = wgsl([read("x"), read("y"), write("z")], "if i < arrayLength(&z) { z[i] = x[i] + y[i]; }")
INCREMENT = wgsl([write("x")], "if i < arrayLength(&x) { x[i] += 1.0; }")
SCALE = wgsl(["var<uniform> c: f32", write("x")], "if i < arrayLength(&x) { x[i] *= c; }")
GRID = wgsl([write("out", "u32")], "out[0] = groups.x; out[1] = groups.y; out[2] = groups.z;", "4, 2")
