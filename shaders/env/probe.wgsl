// Counts the contacts of a pose, and keeps only which pairs have any. It needs candidates.wgsl.
//
// Traced from the model (forward.py, driver.py and probe.py): `kinematics`, `find_candidates`, `load_pair`, `pair_gap`.

var<private> touching: array<u32, CANDIDATE_WORDS>;

fn probe_contacts() -> u32 {
    kinematics();
    find_candidates();
    var count = 0u;
    for (var word = 0u; word < CANDIDATE_WORDS; word++) {
        touching[word] = 0u;
        for (var bits = candidates[word]; bits != 0u; bits &= bits - 1u) {
            let pair = 32u * word + firstTrailingBit(bits);
            load_pair(pair);
            for (var index = 0u; index < (1u << KEY_BITS); index++) {
                let touch = narrow_phase(index);
                let pushes = u32(touch.found && touch.distance <= current.margin - pair_gap(pair));
                count += pushes;
                touching[word] |= pushes << firstTrailingBit(bits);
                if !touch.more {
                    break;
                }
            }
        }
    }
    return count;
}
