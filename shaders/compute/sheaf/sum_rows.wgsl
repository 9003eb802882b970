// One level of a tree that adds up `term(row, column)` along each row.
//
// A row is cut into pieces. The lanes of a piece take neighbouring columns, add a few terms each, and meet in
// workgroup memory. Short rows have few lanes, so that many share a workgroup.

struct Rows {
    columns: u32,
    pieces: u32,  // Of each row.
    lanes: u32,   // A power of two, at most GROUP.
    steps: u32,
}

@group(0) @binding(0) var<uniform> shape: Rows;
@group(0) @binding(1) var<storage, read_write> sums: array<Value>;

var<workgroup> partial: array<Value, GROUP>;

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) local: u32,
) {
    let slot = (group.x + group.y * groups.x) * (GROUP / shape.lanes) + local / shape.lanes;
    let lane = local % shape.lanes;
    let live = slot < arrayLength(&sums);

    var sum = Value();
    if live {
        let row = slot / shape.pieces;
        let span = shape.lanes * shape.steps;
        let first = (slot % shape.pieces) * span;
        let end = min(first + span, shape.columns);
        for (var column = first + lane; column < end; column += shape.lanes) {
            sum += term(row, column);
        }
    }

    for (var half = shape.lanes / 2u; half > 0u; half /= 2u) {
        // The upper half of what is left writes, to places that no lane is reading from the round before.
        if lane >= half && lane < 2u * half {
            partial[local] = sum;
        }
        workgroupBarrier();
        if lane < half {
            sum += partial[local + half];
        }
    }
    if live && lane == 0u {
        sums[slot] = sum;
    }
}
