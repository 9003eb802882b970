// Terms for reduce_nodes that make up a node's Load.

fn term(world: u32, item: u32, column: u32) -> Load {
    let energy = energy_at(world, item);
    return Load(energy, energy, i32(over_threshold(energy) && !is_nan(energy)));
}
