// Contacts as constraints. No Jacobian is stored: a contact moves with the dofs between its two links.
//
// Contacts with the static world come first, in the order of their dofs. So those under a dof are a range.
// contacts.py traces the functions that begin with `contact_`, which own the quads after these four.

const CONTACT_LATE = 0u;  // its position in the tree of its later link, and both links' last dofs
const CONTACT_EARLY = 1u;  // its position in the tree of the other, and the last dof that moves both
const CONTACT_NORMAL = 2u;  // and its key
const CONTACT_TANGENT = 3u;  // and its depth

var<private> contact_count: u32;
var<private> ground_count: u32;

fn contact(c: u32, k: u32) -> Quad {
    if NEAR_CONTACTS < CONTACT_ROOM && c >= NEAR_CONTACTS {
        return far_contacts(k * (CONTACT_ROOM - NEAR_CONTACTS) + c - NEAR_CONTACTS);
    }
    return near_contacts(k * NEAR_CONTACTS + c);
}

fn set_contact(c: u32, k: u32, x: Quad) {
    if NEAR_CONTACTS < CONTACT_ROOM && c >= NEAR_CONTACTS {
        set_far_contacts(k * (CONTACT_ROOM - NEAR_CONTACTS) + c - NEAR_CONTACTS, x);
    } else {
        set_near_contacts(k * NEAR_CONTACTS + c, x);
    }
}

// `sync`, for the contacts too.
fn sync_contacts(count: u32) {
    if !HAS_FAR_ARRAYS && NEAR_CONTACTS < CONTACT_ROOM && count > NEAR_CONTACTS {
        storageBarrier();
    }
    sync();
}

// A dof of -1 is the static world.
struct Side {
    point: Vec,
    late: i32,
    early: i32,
}

fn late_side(c: u32) -> Side {
    let quad = contact(c, CONTACT_LATE);
    let dofs = i32(quad.w);
    return Side(quad.xyz, dofs & 511, (dofs >> 9u) - 1);
}

fn place_contact(c: u32, position: Quad, normal: Quad, tangent: Vec) {
    let pair = u32(position.w) >> KEY_BITS;
    let late = pair_late_dof(pair);
    let early = i32(pair_early_dof(pair));
    var shift = Vec();
    if early >= 0 {
        shift = origins(pair_tree(pair)).xyz - origins(dof_tree(u32(early))).xyz;
        couple_dofs(late, u32(early));
    }
    set_contact(c, CONTACT_LATE, Quad(position.xyz, Real(late + 512u * u32(early + 1))));
    set_contact(c, CONTACT_EARLY, Quad(position.xyz + shift, Real(pair_shared_dof(pair))));
    set_contact(c, CONTACT_NORMAL, Quad(normal.xyz, position.w));
    set_contact(c, CONTACT_TANGENT, Quad(tangent, normal.w));
}

// The number of contacts that are with the static world and on a dof before this one.
fn ground_contacts_before(dof: u32) -> u32 {
    var low = 0u;
    var high = contact_count;
    while low < high {
        let middle = (low + high) / 2u;
        if contact(middle, CONTACT_LATE).w < Real(dof) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn ground_range(i: u32) -> vec2u {
    return vec2u(ground_contacts_before(i), ground_contacts_before(dof_at(i).end));
}

// Of the later link against the earlier, under the search direction.
fn searched_contact_motion(c: u32) -> Spatial {
    let side = late_side(c);
    let other = contact(c, CONTACT_EARLY);
    let late = motion_at(searched_motion(side.late, i32(other.w)), side.point);
    if !HAS_MOVING_PAIRS {
        return late;
    }
    return add_scaled(late, motion_at(searched_motion(side.early, i32(other.w)), other.xyz), -1.0);
}

// The search direction must hold the joints' rates.
fn make_contacts() {
    ground_count = select(contact_count, ground_contacts_before(NV), HAS_MOVING_PAIRS);
    for (var c = lane; c < contact_count; c += LANES) {
        let motion = searched_contact_motion(c);
        contact_make(c, vec3f(motion.angular), vec3f(motion.linear));
    }
}

// 1 if a dof moves only the later link of a contact, -1 if only the earlier, and otherwise 0.
fn side_moved(i: u32, dof: Dof, side: Side) -> i32 {
    let count = dof.end - i;
    return i32(u32(side.late) - i < count) - i32(u32(side.early) - i < count);
}

// What the contacts' forces come to at a dof.
fn contact_force_at(i: u32, dof: Dof) -> Real {
    var total = Spatial();
    let end = u32(momenta(NV + i).w);
    for (var c = u32(momenta(i).w); c < end; c++) {
        total = add_scaled(total, force_from(contact_force(c), contact(c, CONTACT_LATE).xyz), 1.0);
    }
    for (var c = ground_count; HAS_MOVING_PAIRS && c < contact_count; c++) {
        let sign = side_moved(i, dof, late_side(c));
        if sign != 0 {
            total = add_scaled(total, force_from(contact_force(c), contact(c, u32(sign < 0)).xyz), Real(sign));
        }
    }
    return power_of(total, dof.axis);
}

// The force with which a contact at a point resists a motion, both about the origin.
fn resistance(c: u32, point: Vec, motion: Spatial) -> Spatial {
    let there = motion_at(motion, point);
    return force_from(contact_resistance(c, there.angular, there.linear), point);
}

fn ground_resistance(i: u32, dof: Dof) -> Spatial {
    var total = Spatial();
    let end = u32(momenta(NV + i).w);
    for (var c = u32(momenta(i).w); c < end; c++) {
        total = add_scaled(total, resistance(c, contact(c, CONTACT_LATE).xyz, dof.axis), 1.0);
    }
    return total;
}

// Adds the contacts between moving links to a row of the Hessian. Those of one pair of links are summed first.
fn add_moving_contacts(row: HessianRow, dof: Dof) {
    var total = Spatial();
    for (var c = ground_count; c < contact_count; c++) {
        let side = late_side(c);
        let sign = side_moved(row.dof, dof, side);
        if sign == 0 {
            continue;
        }
        let other = contact(c, CONTACT_EARLY);
        total = add_scaled(total, resistance(c, select(side.point, other.xyz, sign < 0), dof.axis), 1.0);
        if c + 1u == contact_count || contact(c + 1u, CONTACT_LATE).w != contact(c, CONTACT_LATE).w {
            add_along_path(row, i32(row.dof), i32(other.w), total);
            let opposed = add_scaled(Spatial(), force_from(total, other.xyz - side.point), -1.0);
            add_along_path(row, select(-1, side.early, sign > 0), i32(other.w), opposed);
            total = Spatial();
        }
    }
}
