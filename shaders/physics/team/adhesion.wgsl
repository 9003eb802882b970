// An adhesion actuator pulls along the normals of its body's contacts, with an equal share on each.

// Its moment at a dof. The word holds the body too, as in tendons.wgsl.
fn adhesion_moment(body_and_dof: u32) -> Real {
    let body = body_and_dof / INDEX_STRIDE;
    let i = body_and_dof % INDEX_STRIDE;
    let dof = dof_at(i);
    var total = Real();
    var count = 0u;
    for (var c = 0u; c < contact_count; c++) {
        let normal = contact(c, CONTACT_NORMAL);
        let pair = u32(normal.w) >> KEY_BITS;
        if pair_first_body(pair) == body || pair_second_body(pair) == body {
            let side = late_side(c);
            let sign = side_moved(i, dof, side);
            let point = select(side.point, contact(c, CONTACT_EARLY).xyz, sign < 0);
            total -= Real(sign) * contact_sign(c) * dot(normal.xyz, motion_at(dof.axis, point).linear);
            count++;
        }
    }
    return total / Real(max(count, 1u));
}
