// Newton's method on MuJoCo's constraint problem, with an exact line search.
//
// The residuals and the `imbalance`, M qacc - qfrc_smooth, are moved by each step and never worked out afresh. So a
// stiff row keeps a residual that is far smaller than the rounding of qacc, and each step mends the last one's error.

const MAX_NEWTON_STEPS = 100u;
const MAX_TRIALS = 20u;
const SLOPE_TOLERANCE = 0.01;  // relative to the start. The test of convergence does not depend on it.
const RATE_TOLERANCE = 2e-5;  // on what the factorisation's rounding may do to a velocity, relative to 1 + its size

fn constraint_force_at(i: u32) -> Real {
    return row_force_at(i) + contact_force_at(i, dof_at(i));
}

// Whether the whole search direction leads to the minimum: each row's linear model still holds there, and the step is
// short enough for its rounding not to matter.
fn search_suffices() -> bool {
    var wrong = rows_switch();
    for (var c = lane; c < contact_count; c += LANES) {
        let motion = searched_contact_motion(c);
        wrong |= contact_switches(c, motion.angular, motion.linear);
    }
    let loss = min(pivot_loss() * EPSILON, 1.0);
    for (var i = lane; i < NV; i += LANES) {
        let change = abs(search(i)) * TIMESTEP;
        wrong |= change * loss > RATE_TOLERANCE * (1.0 + abs(rates(i) + TIMESTEP * (qacc(i) + search(i))));
    }
    return !any_lane(wrong);
}

// The share of the search direction with the least cost, by Newton's method on the slope within a bracket.
fn linesearch() -> Real {
    var share = Real(1.0);
    var bracket = vec2<Real>(0.0, 1e3);
    for (var trial = 0u; trial < MAX_TRIALS; trial++) {
        var terms = Quad(rows_slope(share), 0.0, 0.0);
        for (var i = lane; i < NV; i += LANES) {
            terms += search(i) * Quad(imbalance(i) + share * mass_search(i), mass_search(i), right_side(i), 0.0);
        }
        for (var c = lane; c < contact_count; c += LANES) {
            terms += Quad(contact_slope(c, share), 0.0, 0.0);
        }
        let total = team_sum(terms);  // the slope, the curvature, and the descent at the start
        if broadcast(u32(!(abs(total.x) > SLOPE_TOLERANCE * total.z && total.z > 0.0))) != 0u {
            break;
        }
        bracket = select(vec2<Real>(share, bracket.y), vec2<Real>(bracket.x, share), total.x > 0.0);
        let guess = share - total.x / max(total.y, 1e-30);
        share = select(0.5 * (bracket.x + bracket.y), guess, bracket.x < guess && guess < bracket.y);
    }
    return share;
}

fn advance_solution(share: Real, last: bool) {
    advance_rows(share);
    for (var i = lane; i < NV; i += LANES) {
        set_qacc(i, qacc(i) + share * search(i));
        if !last {
            set_imbalance(i, imbalance(i) + share * mass_search(i));
        }
    }
    for (var c = lane; c < contact_count; c += LANES) {
        contact_advance(c, share);
    }
}

// The Hessian and the gradient; or only the mass matrix.
fn assemble(constrained: bool) {
    for (var k = lane; k < PADDED; k += LANES) {
        let i = PADDED - 1u - k;
        let row = cleared_row(i);
        var right = Real();
        if i < NV {
            var momentum = momentum_of(i);
            if constrained {
                let dof = dof_at(i);
                right = constraint_force_at(i) - imbalance(i);
                momentum = add_scaled(momentum, ground_resistance(i, dof), 1.0);
                add_rows(row);
                if HAS_MOVING_PAIRS {
                    add_moving_contacts(row, dof);
                }
            }
            add_along_path(row, i32(i), -1, momentum);
        }
        add_entry(row, i, armature(i));
        set_right_side(i, right);
    }
}

// An entry of h B, at 256 times its row plus its column.
fn set_damping(at: u32, x: Real) {
    add_entry(hessian_row(at / 256u), at % 256u, x);
}

// Starts from the last evaluation's qacc. With implicit damping, the search direction is afterwards what that takes
// from qacc: one more solve in the same loop, so that the kernel holds one copy of the factorisation.
fn solve(contacts: u32, rounds: u32) {
    for (var i = lane; i < NV; i += LANES) {
        set_search(i, qacc(i));
        set_qacc(i, 0.0);
    }
    sync();
    for (var steps = 0u; ; steps++) {
        let solved = search_suffices() && steps > 0u || steps == MAX_NEWTON_STEPS;
        var share = Real(1.0);
        if !solved {
            multiply_by_mass();
            if steps > 0u {
                share = linesearch();
            }
        }
        advance_solution(share, solved);
        sync_contacts(contacts);
        if solved && !HAS_DAMPING {
            break;
        }
        assemble(!solved);
        if HAS_DAMPING && solved {
            sync();
            add_damping();
        }
        sync();
        solve_hessian(rounds);
        if solved {
            break;
        }
    }
}
