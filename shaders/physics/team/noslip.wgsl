// MuJoCo's NoSlip: Gauss-Seidel sweeps over the friction alone, with no softness, after the solver has converged.
//
// The sweeps need not converge, so their order is MuJoCo's: friction loss, and then the contacts. For each, the first
// lane finds the change of force, and all lanes add what that does to the search direction, which ends up added to qacc.
// noslip.py traces the functions that begin with `slip_`.

var<workgroup> gripping_count: atomic<u32>;

// Lists the contacts that can have friction, and says whether there is anything to sweep.
fn begin_noslip() -> bool {
    atomicStore(&gripping_count, 0u);
    for (var c = lane; c < contact_count; c += LANES) {
        let key = u32(contact(c, CONTACT_NORMAL).w);
        let place = (pair_rank(key >> KEY_BITS) << KEY_BITS) + key % (1u << KEY_BITS);
        set_sweep_places(c, select(Real(-1.0), Real(place), slip_begin(c)));
    }
    sync();
    for (var c = lane; c < contact_count; c += LANES) {
        let place = sweep_places(c);
        if place >= 0.0 {
            var rank = 0u;
            for (var other = 0u; other < contact_count; other++) {
                rank += u32(sweep_places(other) >= 0.0 && sweep_places(other) < place);
            }
            set_gripping(rank, Real(c));
            atomicAdd(&gripping_count, 1u);
        }
    }
    return workgroupUniformLoad(&gripping_count) + RUBBING_ROWS > 0u;
}

// From the factor of the mass matrix. A lane takes a column, from the tile on the diagonal to the end of its tree.
fn invert_mass() {
    for (var j = lane; j < NV; j += LANES) {
        let first = j / 4u;
        let count = (dof_end(dof_root(j)) + 3u) / 4u - first;
        for (var k = 0u; k < count; k++) {
            var entries = select(Quad(), Quad(1.0), vec4u(0u, 1u, 2u, 3u) + 4u * (first + k) == vec4u(j));
            let base = tile_row(first + k).base + 4u * first;
            for (var earlier = 0u; earlier < k; earlier++) {
                entries -= inverse_mass(earlier * NV + j) * tile_at(base + 4u * earlier);
            }
            set_inverse_mass(k * NV + j, forward_in_tile(stored_pivot(first + k), entries));
        }
        for (var done = 0u; done < count; done++) {
            let k = count - 1u - done;
            var entries = inverse_mass(k * NV + j);
            for (var later = k + 1u; later < count; later++) {
                entries -= tile_at(tile_row(first + later).base + 4u * (first + k)) * inverse_mass(later * NV + j);
            }
            set_inverse_mass(k * NV + j, back_in_tile(stored_pivot(first + k), entries));
        }
    }
}

// The acceleration of one dof under a unit force on another.
fn mobility(i: u32, j: u32) -> Real {
    let column = min(i, j);
    let row = max(i, j);
    if HAS_ISLANDS && dof_root(row) > column {
        return Real();
    }
    return inverse_mass((row / 4u - column / 4u) * NV + column)[row % 4u];
}

// The acceleration of dof i under a force on a contact's later link, and its opposite on the earlier.
fn contact_effect(c: u32, force: Spatial, i: u32) -> Real {
    let side = late_side(c);
    let other = contact(c, CONTACT_EARLY);
    var total = Real();
    for (var early = 0u; early <= u32(HAS_MOVING_PAIRS); early++) {
        let moved = force_from(force, select(side.point, other.xyz, early == 1u));
        var j = select(side.late, side.early, early == 1u);
        while j > index_in(other.w) {
            let dof = dof_at(u32(j));
            total += mobility(i, u32(j)) * power_of(moved, dof.axis) * (1.0 - 2.0 * Real(early));
            j = dof.parent;
        }
    }
    return total;
}

// How a contact's later link accelerates against its earlier, under such a force.
fn contact_yield(c: u32, force: Spatial) -> Spatial {
    let side = late_side(c);
    let other = contact(c, CONTACT_EARLY);
    var total = Spatial();
    for (var early = 0u; early <= u32(HAS_MOVING_PAIRS); early++) {
        var i = select(side.late, side.early, early == 1u);
        while i > index_in(other.w) {
            let dof = dof_at(u32(i));
            let motion = motion_at(dof.axis, select(side.point, other.xyz, early == 1u));
            total = add_scaled(total, motion, contact_effect(c, force, u32(i)) * (1.0 - 2.0 * Real(early)));
            i = dof.parent;
        }
    }
    return total;
}

// The acceleration of dof i under a unit force of a row of friction loss.
fn row_effect(slot: u32, i: u32) -> Real {
    if slot < FIRST_SPARSE {
        return mobility(i, slot - FIRST_FRICTION);
    }
    var total = Real();
    for (var entry = row_start(slot - FIRST_SPARSE); entry < row_start(slot - FIRST_SPARSE + 1u); entry++) {
        total += jacobians(entry) * mobility(i, entry_dof(entry));
    }
    return total;
}

// During the sweeps, a row's last number is the residual at which its law would give its force. Gives that force's change.
fn sweep_row(slot: u32) -> Real {
    var moved = vec2<Real>();  // by the search direction, and by a unit force
    if slot < FIRST_SPARSE {
        moved = vec2<Real>(search(slot - FIRST_FRICTION), row_effect(slot, slot - FIRST_FRICTION));
    } else {
        for (var entry = row_start(slot - FIRST_SPARSE); entry < row_start(slot - FIRST_SPARSE + 1u); entry++) {
            moved += jacobians(entry) * vec2<Real>(search(entry_dof(entry)), row_effect(slot, entry_dof(entry)));
        }
    }
    let row = rows(slot);
    let at = clamp(row.w + (row.y + moved.x) / max(moved.y * row.x, 1e-15), -row.z, row.z);
    set_rows(slot, Quad(row.xyz, at));
    return (row.w - at) * row.x;
}

// Whether it changed any force. That of a row is passed to the other lanes as a linear force along x.
fn sweep(count: u32) -> bool {
    var changed = false;
    for (var k = 0u; k < RUBBING_ROWS + count; k++) {
        let is_row = RUBBING_ROWS > 0u && detached(k < RUBBING_ROWS);
        var which = 0u;
        if is_row {
            which = rubbing_slot(k);
        } else {
            which = u32(gripping(k - RUBBING_ROWS));
        }
        if lane == 0u {
            var change = Spatial();
            if is_row {
                change.linear.x = sweep_row(which);
            } else {
                let motion = searched_contact_motion(which);
                change = slip_sweep(which, motion.angular, motion.linear);
            }
            set_force_change(0u, Quad(change.angular, 0.0));
            set_force_change(1u, Quad(change.linear, 0.0));
        }
        sync();
        let change = Spatial(force_change(0u).xyz, force_change(1u).xyz);
        if any(change.angular != Vec()) || any(change.linear != Vec()) {
            changed = true;
            let of_row = detached(is_row);
            for (var i = lane; i < NV; i += LANES) {
                if of_row {
                    set_search(i, search(i) + row_effect(which, i) * change.linear.x);
                } else {
                    set_search(i, search(i) + contact_effect(which, change, i));
                }
            }
        }
        sync();
    }
    return broadcast(u32(changed)) != 0u;
}

// `hessian` must hold the factor of the mass matrix, and the search direction must be 0.
fn noslip() {
    invert_mass();
    for (var k = lane; k < RUBBING_ROWS; k += LANES) {
        let row = rows(rubbing_slot(k));
        set_rows(rubbing_slot(k), Quad(row.xyz, -friction_response(1.0, row.z, row.w, row.y).x));
    }
    sync();
    let count = workgroupUniformLoad(&gripping_count);
    for (var item = lane; item < count * SLIP_AXES; item += LANES) {
        let c = u32(gripping(item % count));
        let force = slip_axis(c, item / count);
        var motion = Spatial();
        if any(force.angular != Vec()) || any(force.linear != Vec()) {
            motion = contact_yield(c, force);
        }
        slip_keep_mobility(c, item / count, motion.angular, motion.linear);
    }
    sync();
    for (var done = 0u; done < NOSLIP_SWEEPS; done++) {
        if !sweep(count) {
            break;
        }
    }
    for (var k = lane; k < RUBBING_ROWS; k += LANES) {
        set_rows(rubbing_slot(k), rows(rubbing_slot(k)).xwzw);
    }
    take_step(1.0, true);
}
