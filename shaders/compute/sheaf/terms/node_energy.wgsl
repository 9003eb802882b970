// Terms for reduce_nodes that add up to a node's energy.

fn term(world: u32, item: u32, column: u32) -> f32 {
    return energy_at(world, item);
}
