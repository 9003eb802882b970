// Writes the residuals, with an invocation for each component.

@group(0) @binding(0) var<storage, read_write> residuals: array<Vector>;

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i < arrayLength(&residuals) {
        let edge = i / graph.rows;
        residuals[i] = residual(edge / graph.edges, edge % graph.edges, i % graph.rows);
    }
}
