// The thread engine's layout "lockstep": a workgroup stays together, so that it shares the fetching of instructions.
// layout_free.wgsl has the same functions.
//
// Every invocation must reach each barrier, so these functions give the same answer to all. Those that have nothing to
// step step all the same, and store nothing of it.

var<workgroup> unsolved: atomic<u32>;

fn keep_together() {
    workgroupBarrier();
}

// Whether any world of the workgroup needs another Newton step.
// Warps that drifted apart within a long solve would each fetch their own instructions.
fn any_going(going: bool) -> bool {
    if going {
        atomicStore(&unsolved, 1u);
    }
    let found = workgroupUniformLoad(&unsolved) != 0u;
    atomicStore(&unsolved, 0u);
    return found;
}

fn may_leave(busy: bool) -> bool {
    return false;
}

fn runs_substeps(round: u32, resetting: bool) -> bool {
    return round == 0u;
}

// A task that settles never gets this layout.
fn settle_steps(settles: bool) -> u32 {
    return 0u;
}
