// The pairs that may touch, for code in which one invocation has a whole world. It needs pair.wgsl.
//
// The traced `find_candidates` sets one bit of `candidates` for each, and `load_pair` sets `current` (driver.py).

var<private> candidates: array<u32, CANDIDATE_WORDS>;

fn narrow_phase(index: u32) -> Touch {
    if HAS_SOLIDS && current.narrow_phase > CAPSULE_CYLINDER && index == 0u {
        find_solid_contacts(current.narrow_phase, current.a, current.b, current.margin, 0u, 1u);
    }
    return pair_touch(index);
}
