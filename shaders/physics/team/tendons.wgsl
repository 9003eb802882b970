// What the passes of tendons.py read, and the tendons' part of the mass matrix.

const INDEX_STRIDE = 4096u;  // of two indices that share a word

// From one link's origin to another's, where the world counts as 0. Links that are close lose no digits to the distance
// of their tree's origin.
fn offset_between(start: u32, end: u32) -> Vec {
    let within = link_origin(end).xyz - link_origin(start).xyz;
    return within + (origins(link_tree(end)).xyz - origins(link_tree(start)).xyz);
}

fn link_offset(end_and_start: u32) -> Quad {
    return Quad(offset_between(end_and_start % INDEX_STRIDE, end_and_start / INDEX_STRIDE), 0.0);
}

// What a unit force along a straight piece comes to at a dof.
fn leverage(piece_and_dof: u32) -> Real {
    let piece = piece_and_dof / INDEX_STRIDE;
    let dof = piece_and_dof % INDEX_STRIDE;
    let direction = tendon_pieces(2u * piece).xyz;
    let moment = tendon_pieces(2u * piece + 1u);
    let link = dof_link(dof) + 1u;
    let component = dof_component(dof);
    let torque = moment.xyz + cross(offset_between(link, u32(moment.w)), direction);
    return dot(poses(3u * link + component % 3u).xyz, select(direction, torque, component < 3u));
}

// Adds the tendons' armature to a dof's row of the mass matrix.
fn add_tendon_inertia(row: HessianRow) {
    for (var k = added_inertia_start(row.dof); k < added_inertia_start(row.dof + 1u) && added_inertia_dof(k) <= row.dof; k++) {
        add_entry(row, added_inertia_dof(k), added_inertia(k));
    }
}

// The same row, times the search direction.
fn tendon_momentum(i: u32) -> Real {
    var total = Real();
    for (var k = added_inertia_start(i); k < added_inertia_start(i + 1u); k++) {
        total += added_inertia(k) * search(added_inertia_dof(k));
    }
    return total;
}
