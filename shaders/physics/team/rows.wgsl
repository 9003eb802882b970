// The constraints on one number each. rows.py fills them, and traces their laws.
//
// A row is a quad: its weight D, its residual jar, a third number and its slack. Each dof has a slot for a limit, whose
// third number is its Jacobian, and one for friction loss, whose third is the residual at which it slips.
// All others are sparse rows: first equalities, then limits, then friction loss.

// A row's force and its stiffness.
alias Response = vec2<Real>;

fn sparse_response(r: u32, row: Quad, jar: Real) -> Response {
    if r < EQUALITY_ROWS {
        return equality_response(row.x, row.z, jar);
    }
    if r < SPARSE_ROWS - FRICTION_ROWS {
        return limit_response(row.x, row.z, jar);
    }
    return friction_response(row.x, row.z, jar);
}

// Of a dof's own limit and friction loss, as felt at that dof, if its acceleration changes by so much.
fn joint_response(i: u32, change: Real) -> Response {
    var total = Response();
    if HAS_LIMITS {
        let row = limits(i);
        total += limit_response(row.x, 0.0, row.y + row.z * change) * Response(row.z, 1.0);
    }
    if HAS_FRICTION {
        let row = frictions(i);
        total += friction_response(row.x, row.z, row.y + change);
    }
    return total;
}

// Whether the whole search direction takes one of this lane's rows off its linear model.
fn rows_switch() -> bool {
    var switched = false;
    for (var i = lane; i < NV; i += LANES) {
        if HAS_LIMITS {
            let row = limits(i);
            switched |= limit_switches(row.x, 0.0, row.y, row.z * search(i), row.w);
        }
        if HAS_FRICTION {
            let row = frictions(i);
            switched |= friction_switches(row.x, row.z, row.y, search(i), row.w);
        }
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        var change = Real();
        for (var entry = row_start(r); entry < row_start(r + 1u); entry++) {
            change += jacobians(entry) * search(entry_dof(entry));
        }
        set_row_changes(r, change);
        let row = sparse_rows(r);
        if r >= SPARSE_ROWS - FRICTION_ROWS {
            switched |= friction_switches(row.x, row.z, row.y, change, row.w);
        } else if r >= EQUALITY_ROWS {
            switched |= limit_switches(row.x, row.z, row.y, change, row.w);
        }
    }
    return switched;
}

// What this lane's rows add to the slope of the cost and to its curvature, at a share of the search direction.
fn rows_slope(share: Real) -> vec2<Real> {
    var total = vec2<Real>();
    for (var i = lane; i < NV; i += LANES) {
        let change = search(i);
        total += joint_response(i, share * change) * vec2<Real>(-change, change * change);
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        let row = sparse_rows(r);
        let change = row_changes(r);
        total += sparse_response(r, row, row.y + share * change) * vec2<Real>(-change, change * change);
    }
    return total;
}

fn advance_rows(share: Real) {
    for (var i = lane; i < NV; i += LANES) {
        if HAS_LIMITS {
            let row = limits(i);
            set_limits(i, Quad(row.x, row.y + row.z * (share * search(i)), row.zw));
        }
        if HAS_FRICTION {
            let row = frictions(i);
            set_frictions(i, Quad(row.x, row.y + share * search(i), row.zw));
        }
    }
    for (var r = lane; r < SPARSE_ROWS; r += LANES) {
        let row = sparse_rows(r);
        set_sparse_rows(r, Quad(row.x, row.y + share * row_changes(r), row.zw));
    }
}

fn sparse_force(r: u32) -> Real {
    let row = sparse_rows(r);
    return sparse_response(r, row, row.y).x;
}

// What the rows' forces come to at a dof.
fn row_force_at(i: u32) -> Real {
    var total = joint_response(i, 0.0).x;
    for (var k = column_start(i); k < column_start(i + 1u); k++) {
        total += jacobians(column_entry(k)) * sparse_force(column_row(k));
    }
    return total;
}

fn add_rows(row: HessianRow) {
    add_entry(row, row.dof, joint_response(row.dof, 0.0).y);
    for (var k = column_start(row.dof); k < column_start(row.dof + 1u); k++) {
        let r = column_row(k);
        let own = column_entry(k);
        let stored = sparse_rows(r);
        let weight = sparse_response(r, stored, stored.y).y * jacobians(own);
        for (var entry = row_start(r); entry <= own && weight != 0.0; entry++) {
            add_entry(row, entry_dof(entry), weight * jacobians(entry));
        }
    }
}
