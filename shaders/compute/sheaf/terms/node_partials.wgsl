// Terms for the upper levels of reduce_nodes: the results of the level below.

@group(0) @binding(3) var<storage, read> below: array<Value>;

fn term(world: u32, item: u32, column: u32) -> Value {
    return below[(world * level.items + item) * level.columns + column];
}
