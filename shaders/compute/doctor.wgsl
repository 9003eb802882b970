// Squares each value in place: the smallest proof that an adapter compiles, runs and returns data.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&values) {
        values[id.x] *= values[id.x];
    }
}
