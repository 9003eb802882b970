// Elementwise operations. Follows activations.wgsl and a definition of `activate`.
//
// An invocation takes four elements that lie a workgroup apart. That keeps as many bytes in flight as a vec4
// load does, neighbours still read neighbouring words, and the length need not be a multiple of four.

const GROUP = 256u;

override BROADCAST: bool = false; // Whether y is shorter than x, and repeats.

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> y: array<f32>; // The second operand, or the operation's constants.
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

struct Place {
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
}

fn indices(place: Place) -> vec4u {
    let group = place.group.x + place.group.y * place.groups.x;
    return group * 4u * GROUP + place.lane + vec4u(0u, 1u, 2u, 3u) * GROUP;
}

fn load_x(at: vec4u) -> vec4f {
    let i = min(at, vec4u(arrayLength(&x) - 1u));
    return vec4f(x[i.x], x[i.y], x[i.z], x[i.w]);
}

fn load_y(at: vec4u) -> vec4f {
    var i = min(at, vec4u(arrayLength(&y) - 1u));
    if BROADCAST {
        i = at % arrayLength(&y);
    }
    return vec4f(y[i.x], y[i.y], y[i.z], y[i.w]);
}

fn store(i: vec4u, value: vec4f) {
    let count = arrayLength(&out);
    if i.x < count { out[i.x] = value.x; }
    if i.y < count { out[i.y] = value.y; }
    if i.z < count { out[i.z] = value.z; }
    if i.w < count { out[i.w] = value.w; }
}

@compute @workgroup_size(GROUP)
fn activation(place: Place) {
    let i = indices(place);
    store(i, activate(load_x(i)));
}

@compute @workgroup_size(GROUP)
fn add(place: Place) {
    let i = indices(place);
    store(i, load_x(i) + load_y(i));
}

@compute @workgroup_size(GROUP)
fn sub(place: Place) {
    let i = indices(place);
    store(i, load_x(i) - load_y(i));
}

@compute @workgroup_size(GROUP)
fn mul(place: Place) {
    let i = indices(place);
    store(i, load_x(i) * load_y(i));
}

@compute @workgroup_size(GROUP)
fn scale(place: Place) {
    let i = indices(place);
    store(i, load_x(i) * y[0]);
}

@compute @workgroup_size(GROUP)
fn clip(place: Place) {
    let i = indices(place);
    let value = load_x(i);
    store(i, keep_nan(value, min(max(value, vec4f(y[0])), vec4f(y[1]))));
}
