// Terms for reduce_nodes that add up to scale * delta^T W r.

@group(0) @binding(3) var<storage, read> incidence: array<u32>;

fn term(world: u32, item: u32, column: u32) -> Vector {
    let entry = incidence[item];
    let weight = weights[edge_of(entry)];
    if weight == 0.0 {
        return Vector();
    }
    return (graph.scale * weight) * pull(world, entry, column);
}
