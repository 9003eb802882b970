// Copies chosen rows between two tables of 32-bit words. A stride of 0 repeats a row or a word.

struct Plan {
    rows: u32,
    width: u32,
    source_strides: vec2u,  // between rows, and between the words of a row
    target_strides: vec2u,
    source_indexed: u32,  // row i is row `indices[i]` of the source
    target_indexed: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read> indices: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let word = id.x + id.y * groups.x * 256u;
    let row = word / plan.width;
    if row >= plan.rows {
        return;
    }
    let column = word % plan.width;
    let read = vec2u(select(row, indices[row], plan.source_indexed != 0u), column);
    let written = vec2u(select(row, indices[row], plan.target_indexed != 0u), column);
    destination[dot(written, plan.target_strides)] = source[dot(read, plan.source_strides)];
}
