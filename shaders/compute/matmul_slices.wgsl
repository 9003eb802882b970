// One level of the tree that adds up the slices of a long matrix product, four at a time.
// Follows activations.wgsl and a definition of `activate`. The last level adds the bias and activates.

const GROUP = 256u;

override BIASED: bool = false;

@group(0) @binding(0) var<uniform> slice_length: u32;
@group(0) @binding(1) var<storage, read> slices: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

fn term(slice: u32, element: u32) -> f32 {
    if slice < arrayLength(&slices) / slice_length {
        return slices[slice * slice_length + element];
    }
    return 0.0;
}

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * GROUP;
    if i < arrayLength(&out) {
        let first = i / slice_length * 4u;
        let element = i % slice_length;
        var sum = (term(first, element) + term(first + 1u, element))
            + (term(first + 2u, element) + term(first + 3u, element));
        if BIASED {
            sum += bias[element % arrayLength(&bias)];
        }
        out[i] = activate(vec4f(sum)).x;
    }
}
