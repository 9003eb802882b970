// The thread engine's kernel: one invocation takes one world through a whole env step. It needs episode.wgsl,
// and one of the two layouts.
//
// Traced from the model (forward.py): `store_partial`, `begin_substep`, `integrate` and `sense`.

var<private> scratch_start: u32;

// The scratch buffer interleaves this many neighbouring worlds, word by word.
const SCRATCH_BLOCK = 32u;

fn in_scratch(word: u32) -> u32 {
    return scratch_start + word * SCRATCH_BLOCK;
}

fn reset_world() {
    begin_episode();
    contacts_overflowed = false;
}

fn faults() -> u32 {
    var status = select(0u, STATUS_CONTACT_OVERFLOW | select(STATUS_DIVERGED, 0u, MAY_DROP_CONTACTS), contacts_overflowed);
    if SPLIT_STEP && loops_were_cut(settings.zero) {
        status |= STATUS_LOOPS_CUT;
    }
    return status;
}

// From the substep `hold_from` on, it only works out the forces of the present state.
fn advance(substeps: u32, hold_from: u32, controlled: bool) {
    for (var substep = 0u; substep < substeps; substep++) {
        let hold = RESET_NEEDS_FORCES && substep >= hold_from;
        if HAS_SUBSTEP && controlled {
            control_substep(settings.resume + substep);
        }
        begin_substep();
        for (var stage = 0u; stage < STAGES; stage++) {
            evaluate();
            if stage == 0u && substep + 1u == substeps {
                sense();
            }
            if !hold {
                integrate(stage, stage + 1u == STAGES && substep + 1u == substeps);
            }
        }
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let slot = id.x + id.y * groups.x * WORKGROUP_SIZE;
    world = settings.first_world + min(slot, settings.worlds - 1u);
    scratch_start = slot / SCRATCH_BLOCK * SCRATCH_BLOCK * SCRATCH_WORDS + slot % SCRATCH_BLOCK;

    var busy = slot < settings.worlds && is_chosen();
    var resetting = is_due_for_reset();
    var status = 0u;
    var earlier_faults = 0u;
    if SPLIT_STEP && resetting {
        busy &= settings.finish != 0u;
    } else if SPLIT_STEP && settings.resume != 0u {
        earlier_faults = state[at(STATE_FAULTS)];
    }

    // A second round is a same-step reset. Sharing the code keeps one copy of the dynamics in the kernel.
    for (var round = 0u; round < select(1u, 2u, settings.autoreset == SAME_STEP); round++) {
        if may_leave(busy) {
            return;
        }
        let stepping = runs_substeps(round, resetting);
        let substeps = max(select(0u, settings.substeps, stepping), u32(RESET_NEEDS_FORCES));
        let settling = settle_steps(resetting && !only_observes());
        if busy {
            prepare_model(resetting);
        }
        if busy && !resetting && settings.resume == 0u {
            run_control();
        }
        if RESET_NEEDS_FORCES && busy && resetting {
            reset_world();
        } else {
            load_state();
        }
        advance(substeps + settling, select(substeps, settling, resetting), busy && !resetting);
        if settling > 0u {
            clear_lag();
        }
        if !RESET_NEEDS_FORCES && busy && resetting {
            reset_world();
        }

        if busy && SPLIT_STEP && settings.finish == 0u {
            store_partial();
            state[at(STATE_FAULTS)] = earlier_faults | faults();
            busy = false;
        } else if busy {
            status = end_round(resetting, round == 0u, status, earlier_faults | faults());
            earlier_faults = 0u;
            busy = resets_now(status) && !resetting;
            if busy {
                keep_final_report();
            }
            resetting = true;
        }
    }
}
