// Newton's method on MuJoCo's constraint problem.
//
// Each step solves for a linear model of the constraints. The first model is the one that the last evaluation ended
// with. The first FULL_STEPS steps all start from qacc = 0, and only move the models; they nearly always suffice.
//
// Later steps start where the last one ended, and have a line search, which rules out cycles. They move the residuals
// and the `imbalance`, M qacc - qfrc_smooth, and never work them out afresh. So a stiff row keeps a residual that is far
// smaller than the rounding of qacc, and each step mends the rounding error of the last.

const MAX_NEWTON_STEPS = 100u;
const MAX_TRIALS = 20u;
const SLOPE_TOLERANCE = 0.01;  // relative to the start. The test of convergence does not depend on it.
const RATE_TOLERANCE = 5e-6;  // on what the factorisation's rounding may do to a velocity, relative to 1 + its size

fn constraint_force_at(i: u32) -> Real {
    var unused = Spatial();
    return add_rows(HessianRow(i, 0u), false) + add_contacts(HessianRow(i, 0u), &unused, false);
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

fn take_step(share: Real, last: bool) {
    for (var i = lane; i < NV; i += LANES) {
        set_qacc(i, qacc(i) + share * search(i));
        if !last {
            set_imbalance(i, imbalance(i) + share * mass_search(i));
        }
    }
}

// Leaves the product in `imbalance`, which has served by then.
fn multiply_qacc_by_mass() {
    for (var i = lane; i < NV; i += LANES) {
        set_search(i, qacc(i));
    }
    sync();
    multiply_by_mass();
    for (var i = lane; i < NV; i += LANES) {
        set_imbalance(i, mass_search(i));
    }
    sync();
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
                right = add_rows(row, true) + add_contacts(row, &momentum, true) - imbalance(i);
            }
            add_along_path(row, i32(i), -1, momentum);
            if HAS_ADDED_INERTIA {
                add_tendon_inertia(row);
            }
        }
        add_entry(row, i, armature(i));
        set_diagonal(i, hessian(row.base + (i & ~3u))[i & 3u]);
        set_right_side(i, right);
    }
}

// An entry of h B, at 256 times its row plus its column.
fn set_damping(at: u32, x: Real) {
    add_entry(hessian_row(at / 256u), at % 256u, x);
}

// With implicit damping, the search direction is afterwards what that takes from qacc, or with heavy damping what it
// leaves. That and NoSlip are each one more pass of the same loop, so that the kernel holds one copy of the factorisation.
fn solve(rounds: u32) {
    for (var i = lane; i < NV; i += LANES) {
        set_qacc(i, 0.0);
    }
    var solved = false;
    var taken = false;
    var swept = false;
    var share = Real(1.0);
    for (var steps = 1u; ; steps++) {
        if !swept {
            for (var c = lane; c < contact_count; c += LANES) {
                contact_move(c, share, taken);
            }
            move_capstans(share, taken);
        }
        sync();
        let sweeps = HAS_NOSLIP && solved && !swept && begin_noslip();
        if solved && !sweeps && !HAS_DAMPING {
            break;
        }
        if HAS_HEAVY_DAMPING && solved && !sweeps {
            multiply_qacc_by_mass();
        }
        assemble(detached(!solved));
        if HAS_DAMPING && solved && !sweeps {
            sync_solver();
            add_damping();
            for (var i = lane; HAS_HEAVY_DAMPING && i < NV; i += LANES) {
                set_right_side(i, imbalance(i));
            }
        }
        sync_solver();
        if IS_IMPLICIT && solved && !sweeps {
            solve_implicit();
            break;
        }
        solve_hessian(rounds);
        if sweeps {
            noslip();
            swept = true;
            continue;
        }
        if solved {
            break;
        }

        solved = search_suffices() || steps == MAX_NEWTON_STEPS;
        taken = solved || steps >= FULL_STEPS;
        share = 1.0;
        if taken && !solved {
            multiply_by_mass();
            if steps > FULL_STEPS {
                share = linesearch();
            }
        }
        move_rows(share, taken);
        if taken {
            take_step(share, solved);
        }
    }
}
