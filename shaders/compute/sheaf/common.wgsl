// Opens every kernel of the sheaf engine.
//
// A kernel is several of these files joined. Bindings 0 to 2 belong to the file with the entry point, 3 to 7
// to the file that supplies its terms, and 8 onwards to the graph.

const GROUP = 256u;
const INFINITY_BITS = 0x7f800000;
const NAN_BITS = 0x7fc00000;

// The place of an invocation in a grid that may be folded into two axes.
fn flat_index(id: vec3u, groups: vec3u) -> u32 {
    return id.x + id.y * groups.x * GROUP;
}

fn is_nan(value: f32) -> bool {
    return (bitcast<i32>(value) & 0x7fffffff) > INFINITY_BITS;
}

// An integer that orders energies, with NaN above infinity. A negative threshold comes below every energy.
// Comparing these is exact where a compiler assumes finite floats or flushes subnormals.
fn order(value: f32) -> i32 {
    return select(bitcast<i32>(value), NAN_BITS, is_nan(value));
}

// An entry of the incidence list is an edge's index times four, plus a bit for each of its ends on the node.
fn edge_of(entry: u32) -> u32 {
    return entry >> 2u;
}

fn at_source(entry: u32) -> bool {
    return (entry & 1u) != 0u;
}

fn at_target(entry: u32) -> bool {
    return (entry & 2u) != 0u;
}
