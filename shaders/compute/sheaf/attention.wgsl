// Divides each edge's softmax numerator by the sum of its group.

@group(0) @binding(0) var<storage, read_write> attention: array<f32>;
@group(0) @binding(1) var<storage, read> sums: array<f32>;
@group(0) @binding(3) var<uniform> nodes: u32;
@group(0) @binding(4) var<storage, read> ends: array<vec2u>;
@group(0) @binding(5) var<storage, read> least: array<f32>;

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i < arrayLength(&attention) {
        let source = (i / incident.edges) * nodes + ends[i % incident.edges].x;
        let sum = sums[source];
        // A sum of zero is a fully masked group.
        if is_nan(sum) || sum == 0.0 {
            attention[i] = sum;
        } else {
            attention[i] = numerator(energies[i], least[source]) / sum;
        }
    }
}
