// The graph and the vectors on it. `Vector` is f32, or vec4f if PACKED, and is the unit of `dim` and `rows`.

struct Graph {
    nodes: u32,
    edges: u32,
    dim: u32,
    rows: u32,          // Of the longest residual.
    map_stride: u32,    // 0 if all edges share their maps.
    shift_stride: u32,  // 0 if all edges share their shift.
    affine: u32,        // 0 leaves the shifts out.
    scale: f32,         // Multiplies every weight.
}

@group(0) @binding(8) var<uniform> graph: Graph;
@group(0) @binding(9) var<storage, read> vectors: array<Vector>;
@group(0) @binding(10) var<storage, read> ends: array<vec2u>;
@group(0) @binding(11) var<storage, read> weights: array<f32>;
// The constant part of each residual: source bias - target bias - offset.
@group(0) @binding(12) var<storage, read> shifts: array<Vector>;

// Where the vectors of an edge's source and target start.
fn end_starts(world: u32, edge: u32) -> vec2u {
    return (world * graph.nodes + ends[edge]) * graph.dim;
}

// Component `row` of an edge's residual, which is zero past the edge's own length.
fn residual(world: u32, edge: u32, row: u32) -> Vector {
    let linear = coboundary(world, edge, row);
    if graph.affine == 0u {
        return linear;
    }
    return linear + shifts[edge * graph.shift_stride + row];
}
