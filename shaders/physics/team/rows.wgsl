// The constraints on one number each. rows.py fills them, and traces their laws.
//
// A row is a quad: its weight D, its residual jar, a third number, and the residual at which its law is linearised.
// The first slots are for a limit on each dof, whose third number is its Jacobian, and then for friction loss on each,
// whose third is the residual at which it slips. Then come the sparse rows: equalities, limits and friction loss.

const FIRST_FRICTION = select(0u, NV, HAS_LIMITS);
const FIRST_SPARSE = FIRST_FRICTION + select(0u, NV, HAS_FRICTION);

// A force and a stiffness.
alias Response = vec2<Real>;

// The row's linear model, taken at `at`, gives the force at `jar`.
fn sparse_response(r: u32, row: Quad, at: Real, jar: Real) -> Response {
    if r < EQUALITY_ROWS {
        return equality_response(row.x, row.z, at, jar);
    }
    if r < SPARSE_ROWS - FRICTION_ROWS {
        return limit_response(row.x, row.z, at, jar);
    }
    return friction_response(row.x, row.z, at, jar);
}

// Of a dof's own limit and friction loss, as felt at that dof, with the linear models moved by a change of qacc.
fn joint_response(i: u32, change: Real) -> Response {
    var total = Response();
    if HAS_LIMITS {
        let row = rows(i);
        total += limit_response(row.x, 0.0, row.w + row.z * change, row.y + row.z * change) * Response(row.z, 1.0);
    }
    if HAS_FRICTION {
        let row = rows(FIRST_FRICTION + i);
        total += friction_response(row.x, row.z, row.w + change, row.y + change);
    }
    return total;
}

// Whether the whole search direction takes one of this lane's rows off its linear model.
fn rows_switch() -> bool {
    var switched = capstans_switch();
    for (var i = lane; i < NV; i += LANES) {
        if HAS_LIMITS {
            let row = rows(i);
            switched |= limit_switches(row.x, 0.0, row.w, row.y + row.z * search(i), slacks(i));
        }
        if HAS_FRICTION {
            let row = rows(FIRST_FRICTION + i);
            switched |= friction_switches(row.x, row.z, row.w, row.y + search(i), slacks(FIRST_FRICTION + i));
        }
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        var change = Real();
        for (var entry = row_start(r); entry < row_start(r + 1u); entry++) {
            change += jacobians(entry) * search(entry_dof(entry));
        }
        set_row_changes(r, change);
        let row = rows(FIRST_SPARSE + r);
        if r >= SPARSE_ROWS - FRICTION_ROWS {
            switched |= friction_switches(row.x, row.z, row.w, row.y + change, slacks(FIRST_SPARSE + r));
        } else if r >= EQUALITY_ROWS {
            switched |= limit_switches(row.x, row.z, row.w, row.y + change, slacks(FIRST_SPARSE + r));
        }
    }
    return switched;
}

// What this lane's rows add to the slope of the cost and to its curvature, at a share of the search direction.
fn rows_slope(share: Real) -> vec2<Real> {
    var total = capstans_slope(share);
    for (var i = lane; i < NV; i += LANES) {
        let change = search(i);
        total += joint_response(i, share * change) * vec2<Real>(-change, change * change);
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        let row = rows(FIRST_SPARSE + r);
        let change = row_changes(r);
        let jar = row.y + share * change;
        total += sparse_response(r, row, jar, jar) * vec2<Real>(-change, change * change);
    }
    return total;
}

fn move_row(slot: u32, row: Quad, change: Real, taken: bool) {
    set_rows(slot, Quad(row.x, select(row.y, row.y + change, taken), row.z, row.y + change));
}

// Moves the linear models along the search direction and, if the step is `taken`, the residuals with them.
fn move_rows(share: Real, taken: bool) {
    for (var i = lane; i < NV; i += LANES) {
        if HAS_LIMITS {
            let row = rows(i);
            move_row(i, row, row.z * (share * search(i)), taken);
        }
        if HAS_FRICTION {
            move_row(FIRST_FRICTION + i, rows(FIRST_FRICTION + i), share * search(i), taken);
        }
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        move_row(FIRST_SPARSE + r, rows(FIRST_SPARSE + r), share * row_changes(r), taken);
    }
}

fn limit_force(slot: u32) -> Real {
    let row = rows(slot);
    return limit_response(row.x, 0.0, row.w, row.y).x;
}

fn sparse_force(r: u32) -> Real {
    let row = rows(FIRST_SPARSE + r);
    return sparse_response(r, row, row.w, row.y).x;
}

// Gives what the rows' forces come to at a dof. With `stiffen`, it also adds the rows to the dof's row of the Hessian.
fn add_rows(row: HessianRow, stiffen: bool) -> Real {
    let own = joint_response(row.dof, 0.0);
    var force = own.x + add_capstans(row, stiffen);
    if stiffen {
        add_entry(row, row.dof, own.y);
    }
    for (var k = column_start(row.dof); k < column_start(row.dof + 1u); k++) {
        let r = column_row(k);
        let last = column_entry(k);
        let stored = rows(FIRST_SPARSE + r);
        let response = sparse_response(r, stored, stored.w, stored.y) * jacobians(last);
        force += response.x;
        for (var entry = row_start(r); stiffen && entry <= last && response.y != 0.0; entry++) {
            add_entry(row, entry_dof(entry), response.y * jacobians(entry));
        }
    }
    return force;
}
