// One round of a merge sort that keeps only the k largest energies of each run.
//
// A run stands for `span` consecutive edges, and holds the best min(k, span) of them in descending order.
// Each element finds its place in the merged run by counting what comes before it in the neighbouring runs.

struct Merge {
    k: u32,
    span: u32,
    fan_in: u32,
    width: u32,         // Elements to a world, before the round
    merged_width: u32,  // and after it.
}

@group(0) @binding(0) var<uniform> merge: Merge;
@group(0) @binding(1) var<storage, read> energies: array<f32>;
@group(0) @binding(2) var<storage, read> indices: array<i32>;  // Not read while runs are single edges.
@group(0) @binding(3) var<storage, read_write> merged_energies: array<f32>;
@group(0) @binding(4) var<storage, read_write> merged_indices: array<i32>;

// How many elements of a descending run have an order of at least `least`.
fn count_from(start: u32, length: u32, least: i32) -> u32 {
    var low = 0u;
    var high = length;
    while low < high {
        let middle = (low + high) / 2u;
        if order(energies[start + middle]) >= least {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i >= arrayLength(&energies) {
        return;
    }
    let world = i / merge.width;
    let place = i % merge.width;
    let stride = min(merge.k, merge.span);
    let run = place / stride;
    let merged_run = run / merge.fan_in;
    let first = merged_run * merge.fan_in;
    let end = min(first + merge.fan_in, (merge.width + stride - 1u) / stride);

    let energy = energies[i];
    var rank = place % stride;
    for (var other = first; other < end && rank < merge.k; other++) {
        if other != run {
            // An earlier run has lower indices, so it wins ties.
            let least = order(energy) + i32(other > run);
            let start = other * stride;
            rank += count_from(world * merge.width + start, min(stride, merge.width - start), least);
        }
    }
    if rank < merge.k {
        let at = world * merge.merged_width + merged_run * min(merge.k, merge.span * merge.fan_in) + rank;
        merged_energies[at] = energy;
        if merge.span == 1u {
            merged_indices[at] = i32(place);
        } else {
            merged_indices[at] = indices[i];
        }
    }
}
