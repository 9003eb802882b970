// One evaluation of the dynamics: from positions, velocities and controls to accelerations.
// `keep_together` and `any_going` are the layout's. All other functions but `collide` are traced (forward.py).

// Steps after the first FULL_STEPS have a line search.
const MAX_NEWTON_STEPS = 100u;

fn solve() {
    var going = true;
    for (var steps = 1u; steps <= MAX_NEWTON_STEPS; steps++) {
        // Old lavapipe goes on computing for a world that has left the loop, with 0 for whatever it loads, and keeps
        // the results unless a branch that it cannot remove encloses them.
        if select(going || !LOCKSTEP, opaque_index(u32(going)) != 0u, SPLIT_STEP) {
            newton_step();
            going = active_set_changed() && steps < MAX_NEWTON_STEPS;
        }
        if !any_going(going) {
            break;
        }
        if going && steps >= FULL_STEPS {
            linesearch(steps == FULL_STEPS);
        }
        keep_together();
    }
}

fn evaluate() {
    kinematics();
    if HAS_PAIRS {
        find_candidates();
        collide();
    }
    keep_together();
    make_constraint();
    keep_together();
    smooth_forces();
    solve();
    keep_together();
}
