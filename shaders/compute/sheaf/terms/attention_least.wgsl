// Terms for reduce_nodes that give the least energy among the unmasked edges leaving a node.

fn term(world: u32, item: u32, column: u32) -> f32 {
    let energy = energy_at(world, item);
    return select(neutral(), energy, at_source(incidence[item]) && !over_threshold(energy));
}
