// Finds the energies of the edges at a node.

struct Incident {
    edges: u32,
    threshold: f32,  // Routing's high_energy, or attention's max_energy.
    beta: f32,
}

@group(0) @binding(8) var<uniform> incident: Incident;
@group(0) @binding(9) var<storage, read> energies: array<f32>;
@group(0) @binding(10) var<storage, read> incidence: array<u32>;

fn energy_at(world: u32, item: u32) -> f32 {
    return energies[world * incident.edges + edge_of(incidence[item])];
}

// True of NaN too.
fn over_threshold(energy: f32) -> bool {
    return order(energy) > order(incident.threshold);
}

// The numerator of attention's softmax, given the least energy in the edge's group.
fn numerator(energy: f32, least: f32) -> f32 {
    if is_nan(energy) {
        return energy;
    }
    let exponent = incident.beta * (energy - least);
    // Beyond 87 the result is subnormal, and the exponent itself may have overflowed.
    if over_threshold(energy) || order(exponent) > order(87.0) {
        return 0.0;
    }
    return exp(-exponent);
}
