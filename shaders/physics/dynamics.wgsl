// One evaluation of the dynamics: from positions, velocities and controls to accelerations.
// Every function called here but `collide` is traced from the model (dynamics.py).

// Steps after the first FULL_STEPS are shortened.
const MAX_NEWTON_STEPS = 100u;

// In lockstep, the whole workgroup waits here, so that all of it fetches the next instructions together.
fn keep_together() {
    if LOCKSTEP {
        workgroupBarrier();
    }
}

fn evaluate() {
    place_links();
    if HAS_PAIRS {
        find_candidates();
        collide();
    }
    keep_together();
    prepare_rows();
    keep_together();
    smooth_forces();
    for (var steps = 1u; ; steps++) {
        newton_step();
        if !rows_switch() || steps == MAX_NEWTON_STEPS {
            break;
        }
        if steps >= FULL_STEPS {
            shorten_step(steps == FULL_STEPS);
        }
    }
    keep_together();
}
