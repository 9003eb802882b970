// The thread engine's layout "free": each invocation goes its own way. layout_lockstep.wgsl has the same functions.
//
// They are two files because WGSL judges uniformity without regard to constants. A barrier behind `if LOCKSTEP` would
// still need uniform control flow.

fn keep_together() {}

// Whether this world needs another Newton step.
fn any_going(going: bool) -> bool {
    return going;
}

fn may_leave(busy: bool) -> bool {
    return !busy;
}

fn runs_substeps(round: u32, resetting: bool) -> bool {
    return !resetting;
}

fn settle_steps(settles: bool) -> u32 {
    return select(0u, SETTLE_STEPS, settles);
}
