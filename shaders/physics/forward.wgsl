// One evaluation of the dynamics: from positions, velocities and controls to accelerations.
// Every function called here but `collide` is traced from the model (forward.py).

// Steps after the first FULL_STEPS have a line search.
const MAX_NEWTON_STEPS = 100u;

// In lockstep, the whole workgroup waits here, so that all of it fetches the next instructions together.
fn keep_together() {
    if LOCKSTEP {
        workgroupBarrier();
    }
}

var<workgroup> unsolved: atomic<u32>;

// Whether this world needs another Newton step or, in lockstep, whether any world of the workgroup does.
// Warps that drifted apart within a long solve would each fetch their own instructions.
fn any_going(going: bool) -> bool {
    if !LOCKSTEP {
        return going;
    }
    if going {
        atomicStore(&unsolved, 1u);
    }
    let found = workgroupUniformLoad(&unsolved) != 0u;
    atomicStore(&unsolved, 0u);
    return found;
}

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
