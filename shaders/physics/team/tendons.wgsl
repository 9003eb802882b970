// What the passes of tendons.py read, and the tendons' part of the mass matrix.

const INDEX_STRIDE = 4096u;  // of two indices that share a word

// What each link's position lacks, measured from the first tree: its own tree's origin, and what rounding took from it.
// Neighbours' positions are rounded apart by more than the short lever of a finger's tendon can bear.
fn find_link_shifts() {
    for (var k = lane; k <= LINKS; k += LANES) {
        var lost = Vec();
        var link = i32(k) - 1;
        while EPSILON > 1e-10 && link >= 0 {
            let parent = index_in(link_parent(u32(link)));
            let outer = link_pose(parent);
            lost += outer.rotation * pose_in_parent(u32(link)).position - (link_position(u32(link)) - outer.position);
            link = parent;
        }
        set_link_shifts(k, Quad((origins(link_tree(k)).xyz - origins(1u).xyz) + lost, 0.0));
    }
}

// From one link's origin to another's, where the world counts as 0.
fn offset_between(start: u32, end: u32) -> Vec {
    return (link_origin(end).xyz - link_origin(start).xyz) + (link_shifts(end).xyz - link_shifts(start).xyz);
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
