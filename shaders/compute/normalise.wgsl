// Standardises each column of a table, and clips the result.

@group(0) @binding(0) var<uniform> clip: f32;
@group(0) @binding(1) var<storage, read> columns: array<vec2f>;  // the mean and the deviation of each
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * 256u;
    if i < arrayLength(&output) {
        let column = columns[i % arrayLength(&columns)];
        output[i] = clamp((input[i] - column.x) / column.y, -clip, clip);
    }
}
