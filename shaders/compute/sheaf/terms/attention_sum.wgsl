// Terms for reduce_nodes that add up to the softmax denominator of the edges leaving a node.

@group(0) @binding(3) var<uniform> nodes: u32;
@group(0) @binding(4) var<storage, read> ends: array<vec2u>;
@group(0) @binding(5) var<storage, read> least: array<f32>;

fn term(world: u32, item: u32, column: u32) -> f32 {
    let entry = incidence[item];
    if !at_source(entry) {
        return 0.0;
    }
    return numerator(energy_at(world, item), least[world * nodes + ends[edge_of(entry)].x]);
}
