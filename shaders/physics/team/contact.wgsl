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
    return contacts(k * CONTACT_ROOM + c);
}

fn set_contact(c: u32, k: u32, x: Quad) {
    set_contacts(k * CONTACT_ROOM + c, x);
}

// A dof of -1 is the static world.
struct Side {
    point: Vec,
    late: i32,
    early: i32,
}

fn late_side(c: u32) -> Side {
    let quad = contact(c, CONTACT_LATE);
    let dofs = index_in(quad.w);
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
    set_contact(c, CONTACT_LATE, Quad(position.xyz, index_word(i32(late) + 512 * (early + 1))));
    set_contact(c, CONTACT_EARLY, Quad(position.xyz + shift, index_word(i32(pair_shared_dof(pair)))));
    set_contact(c, CONTACT_NORMAL, Quad(normal.xyz, position.w));
    set_contact(c, CONTACT_TANGENT, Quad(tangent, normal.w));
}

// The number of contacts that are with the static world and on a dof before this one.
fn ground_contacts_before(dof: u32) -> u32 {
    var low = 0u;
    var high = contact_count;
    while low < high {
        let middle = (low + high) / 2u;
        if contact(middle, CONTACT_LATE).w < index_word(i32(dof)) {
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
    let late = motion_at(searched_motion(side.late, index_in(other.w)), side.point);
    if !HAS_MOVING_PAIRS {
        return late;
    }
    return add_scaled(late, motion_at(searched_motion(side.early, index_in(other.w)), other.xyz), -1.0);
}

// Which of the last evaluation's `count` contacts had the key that this one has; or `count`, if none did.
fn same_contact_before(c: u32, count: u32) -> u32 {
    let key = contact(c, CONTACT_NORMAL).w;
    var low = 0u;
    var high = count;
    var tried = min(c, count - 1u);
    while low < high {
        let found = contact_earlier_key(tried);
        if found == key {
            return tried;
        }
        low = select(low, tried + 1u, found < key);
        high = select(tried, high, found < key);
        tried = (low + high) / 2u;
    }
    return count;
}

// The search direction must hold the joints' rates.
fn make_contacts(earlier_count: u32) {
    ground_count = select(contact_count, ground_contacts_before(NV), HAS_MOVING_PAIRS);
    for (var c = lane; c < contact_count; c += LANES) {
        let motion = searched_contact_motion(c);
        let earlier = same_contact_before(c, earlier_count);
        contact_make(c, vec3f(motion.angular), vec3f(motion.linear), select(c, earlier, earlier < earlier_count), earlier < earlier_count);
    }
}

// 1 if a dof moves only the later link of a contact, -1 if only the earlier, and otherwise 0.
fn side_moved(i: u32, dof: Dof, side: Side) -> i32 {
    let count = dof.end - i;
    return i32(u32(side.late) - i < count) - i32(u32(side.early) - i < count);
}

// Adhesion is a constant pull along the normal, which the contact's own force then makes up for. On the later link.
fn attraction(c: u32) -> Spatial {
    return Spatial(Vec(), contact(c, CONTACT_NORMAL).xyz * (-contact_sign(c) * Real(contact_adhesion(c))));
}

fn add_attractions() {
    for (var i = lane; i < NV; i += LANES) {
        let dof = dof_at(i);
        var pull = Spatial();
        for (var c = 0u; c < contact_count; c++) {
            let side = late_side(c);
            let sign = side_moved(i, dof, side);
            if sign != 0 {
                let point = select(side.point, contact(c, CONTACT_EARLY).xyz, sign < 0);
                pull = add_scaled(pull, force_from(attraction(c), point), Real(sign));
            }
        }
        set_imbalance(i, imbalance(i) - power_of(pull, dof.axis));
    }
}

// The force with which a contact at a point resists a motion, both about the origin.
fn resistance(c: u32, point: Vec, motion: Spatial) -> Spatial {
    let there = motion_at(motion, point);
    return force_from(contact_resistance(c, there.angular, there.linear), point);
}

// Gives what the contacts' forces come to at a dof. With `stiffen`, it also adds the contacts to the dof's row of the
// Hessian: those with the static world by way of its `momentum`, and the others summed for each pair of links.
fn add_contacts(row: HessianRow, momentum: ptr<function, Spatial>, stiffen: bool) -> Real {
    let dof = dof_at(row.dof);
    var force = Spatial();
    let end = u32(index_in(momenta(NV + row.dof).w));
    for (var c = u32(index_in(momenta(row.dof).w)); c < end; c++) {
        let point = contact(c, CONTACT_LATE).xyz;
        force = add_scaled(force, force_from(contact_force(c), point), 1.0);
        if stiffen {
            *momentum = add_scaled(*momentum, resistance(c, point, dof.axis), 1.0);
        }
    }
    var resisting = Spatial();
    for (var c = ground_count; HAS_MOVING_PAIRS && c < contact_count; c++) {
        let side = late_side(c);
        let sign = side_moved(row.dof, dof, side);
        if sign == 0 {
            continue;
        }
        let other = contact(c, CONTACT_EARLY);
        let point = select(side.point, other.xyz, sign < 0);
        force = add_scaled(force, force_from(contact_force(c), point), Real(sign));
        if !stiffen {
            continue;
        }
        resisting = add_scaled(resisting, resistance(c, point, dof.axis), 1.0);
        if c + 1u == contact_count || contact(c + 1u, CONTACT_LATE).w != contact(c, CONTACT_LATE).w {
            add_along_path(row, i32(row.dof), index_in(other.w), resisting);
            let opposed = add_scaled(Spatial(), force_from(resisting, other.xyz - side.point), -1.0);
            add_along_path(row, select(-1, side.early, sign > 0), index_in(other.w), opposed);
            resisting = Spatial();
        }
    }
    return power_of(force, dof.axis);
}
