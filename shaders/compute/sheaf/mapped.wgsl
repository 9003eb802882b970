// The coboundary delta and its transpose for any restriction maps.
//
// `maps` starts with the places of each edge's source map and target map. A map is its kind, its rows, and:
//   IDENTITY  nothing
//   DIAGONAL  the diagonal
//   DENSE     the matrix by columns, so that neighbouring invocations load neighbouring words
//   SPARSE    rows + 1 bounds of its rows, dim + 1 bounds of its columns, and the (index, value) pairs

const IDENTITY = 0u;
const DIAGONAL = 1u;
const DENSE = 2u;
const SPARSE = 3u;

// Products are added in blocks of this many, which keeps the rounding error of a long row small.
const BLOCK = 32u;

@group(0) @binding(13) var<storage, read> maps: array<u32>;

// A zero coefficient means no dependence, so it stops NaN and infinity.
fn product(coefficient: u32, at: u32) -> f32 {
    return select(bitcast<f32>(coefficient) * vectors[at], 0.0, (coefficient << 1u) == 0u);
}

fn dense_dot(first: u32, stride: u32, count: u32, start: u32) -> f32 {
    var sum = 0.0;
    for (var low = 0u; low < count; low += BLOCK) {
        let high = min(low + BLOCK, count);
        var block = 0.0;
        for (var i = low; i < high; i++) {
            block += product(maps[first + i * stride], start + i);
        }
        sum += block;
    }
    return sum;
}

// `bounds` is the place of two words, which count from `map`.
fn sparse_dot(map: u32, bounds: u32, start: u32) -> f32 {
    let end = map + maps[bounds + 1u];
    var sum = 0.0;
    for (var low = map + maps[bounds]; low < end; low += 2u * BLOCK) {
        let high = min(low + 2u * BLOCK, end);
        var block = 0.0;
        for (var i = low; i < high; i += 2u) {
            block += product(maps[i + 1u], start + maps[i]);
        }
        sum += block;
    }
    return sum;
}

// Component i of A v, or of A^T v, where v begins at `start` in `vectors`.
fn apply(map: u32, transposed: bool, start: u32, i: u32) -> f32 {
    let rows = maps[map + 1u];
    let data = map + 2u;
    if !transposed && i >= rows {
        return 0.0;
    }
    switch maps[map] {
        case DIAGONAL: {
            return product(maps[data + i], start + i);
        }
        case DENSE: {
            if transposed {
                return dense_dot(data + i * rows, 1u, rows, start);
            }
            return dense_dot(data + i, rows, graph.dim, start);
        }
        case SPARSE: {
            return sparse_dot(map, data + i + select(0u, rows + 1u, transposed), start);
        }
        case IDENTITY, default: {
            return vectors[start + i];
        }
    }
}

fn maps_of(edge: u32) -> vec2u {
    let at = edge * graph.map_stride;
    return vec2u(maps[at], maps[at + 1u]);
}

fn coboundary(world: u32, edge: u32, row: u32) -> f32 {
    let map = maps_of(edge);
    let start = end_starts(world, edge);
    return apply(map.x, false, start.x, row) - apply(map.y, false, start.y, row);
}

// What an incident edge adds to a node's component of delta^T r. Here `vectors` holds the residuals.
fn pull(world: u32, entry: u32, column: u32) -> f32 {
    let edge = edge_of(entry);
    let map = maps_of(edge);
    let start = (world * graph.edges + edge) * graph.rows;
    var sum = 0.0;
    if at_source(entry) {
        sum += apply(map.x, true, start, column);
    }
    if at_target(entry) {
        sum -= apply(map.y, true, start, column);
    }
    return sum;
}
