// Makes reduce_nodes sum up what routing needs to know about a node's edges.

struct Load {
    energy: f32,
    max_edge: f32,
    num_high: i32,
}

fn neutral() -> Load {
    return Load();
}

fn combine(a: Load, b: Load) -> Load {
    let max_edge = select(a.max_edge, b.max_edge, order(b.max_edge) > order(a.max_edge));
    return Load(a.energy + b.energy, max_edge, a.num_high + b.num_high);
}
