// Counts the passes that a long loop really makes. Some software drivers stop it early, with no error.

struct Probe {
    wanted: u32,
    made: u32,
    noise: u32,
}

@group(0) @binding(0) var<storage, read_write> probe: Probe;

@compute @workgroup_size(1)
fn main() {
    let wanted = probe.wanted;
    var made = 0u;
    var noise = probe.noise;
    while made < wanted {
        // The compiler cannot replace this recurrence with a formula, so the loop stays.
        noise = (noise ^ (noise >> 7u)) * 747796405u + 1u;
        made++;
    }
    probe.made = made;
    probe.noise = noise;
}
