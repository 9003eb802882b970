// The coboundary delta and its transpose where every map is the identity.

fn coboundary(world: u32, edge: u32, row: u32) -> Vector {
    let at = end_starts(world, edge) + row;
    return vectors[at.x] - vectors[at.y];
}

// What an incident edge adds to a node's component of delta^T r. A residual costs no more to compute than to
// load, so `vectors` is x.
fn pull(world: u32, entry: u32, column: u32) -> Vector {
    if at_source(entry) && at_target(entry) {
        return Vector();
    }
    let r = residual(world, edge_of(entry), column);
    return select(-r, r, at_source(entry));
}
