// One level of a tree that folds `term(world, item, column)` over each node's items with `combine`.
//
// The host cuts each node's items into short segments. At the first level the items are the entries of the
// incidence list, and after that the segments of the level below, until each node has one left.

struct Level {
    items: u32,
    segments: u32,
    columns: u32,
}

@group(0) @binding(0) var<uniform> level: Level;
@group(0) @binding(1) var<storage, read_write> results: array<Value>;
@group(0) @binding(2) var<storage, read> bounds: array<u32>;

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i < arrayLength(&results) {
        let column = i % level.columns;
        let segment = (i / level.columns) % level.segments;
        let world = (i / level.columns) / level.segments;
        let end = bounds[segment + 1u];
        var result = neutral();
        for (var item = bounds[segment]; item < end; item++) {
            result = combine(result, term(world, item, column));
        }
        results[i] = result;
    }
}
