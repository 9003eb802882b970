// The task's kernel beside the team engine, with one invocation for each world. It needs episode.wgsl.
//
// It runs before the team's kernel, to put a world into its row of `scratch`, and afterwards, to report. A same-step
// reset takes a further round of both, and for a task with `substep` it runs between the physics steps too. The rest of
// a world's row holds the traced code's own large arrays.

var<private> row_start: u32;

fn in_scratch(word: u32) -> u32 {
    return row_start + ROW_WORDS + word;
}

// Reports on the job that the team has done, and sets its next.
fn exchange_jobs() {
    let done = scratch[row_start + ROW_JOB];
    var begins = settings.phase == 0u && is_chosen();
    if settings.phase > 0u && done != JOB_NONE {
        if SETTLE_STEPS > 0u && done != JOB_STEP {
            clear_lag();
        }
        let earlier = select(results[at(RESULT_STATUS)], 0u, settings.phase == 1u);
        let status = end_round(done != JOB_STEP, settings.phase == 1u, earlier, scratch[row_start + ROW_FAULTS]);
        begins = done == JOB_STEP && resets_now(status);
        if begins {
            keep_final_report();
        }
    }

    var job = JOB_NONE;
    if begins {
        let resetting = settings.phase > 0u || is_due_for_reset();
        prepare_model(resetting);
        if resetting {
            begin_episode();
        } else {
            run_control();
            load_state();
        }
        job = select(JOB_STEP, select(JOB_RESET, JOB_FORCES, RESET_NEEDS_FORCES), resetting);
    }
    scratch[row_start + ROW_JOB] = job;
    scratch[row_start + ROW_FAULTS] = select(0u, STATUS_LOOPS_CUT, SPLIT_STEP && loops_were_cut(settings.zero));
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let slot = id.x + id.y * groups.x * 32u;
    if slot >= settings.worlds {
        return;
    }
    world = settings.first_world + slot;
    row_start = slot * settings.scratch_words;

    if !HAS_SUBSTEP || settings.resume == 0u {
        exchange_jobs();
    }
    if HAS_SUBSTEP && scratch[row_start + ROW_JOB] == JOB_STEP {
        control_substep(settings.resume);
    }
}
