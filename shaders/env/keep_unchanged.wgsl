// Gives each word of the results its earlier value back, unless a change to the world has had an effect on it.

@group(0) @binding(0) var<storage, read> earlier: array<u32>;
@group(0) @binding(1) var<storage, read> without_change: array<u32>;
@group(0) @binding(2) var<storage, read_write> results: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * 256u;
    if i < arrayLength(&results) && results[i] == without_change[i] {
        results[i] = earlier[i];
    }
}
