// The task's part in an env step or a reset, for one world: reward, termination, time limit, autoreset, observation.
//
// Traced from the model and the task (program.py): the constants in capitals that are not declared here, `vary_model`,
// `begin_step`, `control_substep`, `end_substeps`, `load_state`, `reset_state`, `hold_state`, `clear_lag`, `report`,
// `clear_report` and `keep_final_report`.
// `state` and `results` are tables of named fields (buffers.py).

// The bits of a command. With none, it steps all worlds.
const RESET = 1u;
const ONLY_REQUESTED = 2u;
// With RESET: the world keeps its state, and only its observation is made, as if a reset had led to that state.
const ONLY_OBSERVE = 4u;
// A world that runs out of room for contacts stays as `control` left it, with this status alone. A kernel with more room
// then steps only the worlds that wait.
const MAY_WAIT = 8u;
const ONLY_WAITING = 16u;
const OUT_OF_ROOM = STATUS_CONTACT_OVERFLOW | STATUS_DIVERGED;

const NEXT_STEP = 0u;
const SAME_STEP = 1u;

@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read> action: array<f32>;
@group(0) @binding(3) var<storage, read_write> q: array<f32>;
@group(0) @binding(4) var<storage, read_write> v: array<f32>;
@group(0) @binding(5) var<storage, read_write> qdd: array<f32>;
@group(0) @binding(6) var<storage, read_write> state: array<u32>;
@group(0) @binding(7) var<storage, read_write> results: array<u32>;
@group(0) @binding(8) var<storage, read_write> scratch: array<u32>;

var<private> world: u32;

fn table_word(i: u32) -> u32 {
    return table[i];
}

// Word i of the task's own tables.
fn task_table(i: u32) -> f32 {
    return bitcast<f32>(table[TASK_TABLES + i]);
}

// This world's word in a row.
fn at(row: u32) -> u32 {
    return row * settings.stride + world;
}

// Word k of this world's entry in a field that keeps each world's `width` words together.
fn within(row: u32, width: u32, k: u32) -> u32 {
    return row * settings.stride + world * width + k;
}

fn four_words(row: u32) -> vec4u {
    return vec4u(state[at(row)], state[at(row + 1u)], state[at(row + 2u)], state[at(row + 3u)]);
}

fn load_stream(needed: bool) {
    if needed {
        stream_state = four_words(STATE_STREAM);
        stream_increment = four_words(STATE_STREAM + 4u);
    }
}

fn store_stream(needed: bool) {
    if needed {
        for (var k = 0u; k < 4u; k++) {
            state[at(STATE_STREAM + k)] = stream_state[k];
        }
    }
}

fn only_observes() -> bool {
    return (settings.command & ONLY_OBSERVE) != 0u;
}

// Whether the world has taken no step since its last reset.
fn was_reset() -> bool {
    return (results[at(RESULT_STATUS)] & STATUS_RESET) != 0u;
}

fn prepare_model(resetting: bool) {
    vary_model(resetting && !only_observes());
}

fn begin_episode() {
    if only_observes() {
        hold_state(was_reset());
    } else {
        load_stream(true);
        reset_state();
        store_stream(true);
        if RESET_ASSIGNS {
            vary_model(false);
        }
        state[at(STATE_ELAPSED)] = 0u;
        state[at(STATE_ENDED)] = 0u;
    }
    clear_lag();
}

// Whether an earlier repeat of this step has run.
fn is_repeat() -> bool {
    return ACTION_REPEAT > 1u && settings.repeat > 0u;
}

fn waits() -> bool {
    return results[at(RESULT_STATUS)] == OUT_OF_ROOM;
}

fn is_chosen() -> bool {
    let only_waiting = (settings.command & ONLY_WAITING) != 0u;
    if ACTION_REPEAT > 1u && (is_repeat() || only_waiting) && results[at(RESULT_NEXT_REPEAT)] != settings.repeat {
        return false;
    }
    if only_waiting {
        return is_repeat() || waits();
    }
    return (settings.command & ONLY_REQUESTED) == 0u || state[at(STATE_REQUESTED)] != 0u;
}

fn is_due_for_reset() -> bool {
    return (settings.command & RESET) != 0u || (settings.autoreset == NEXT_STEP && state[at(STATE_ENDED)] != 0u);
}

fn run_control() {
    if (settings.command & ONLY_WAITING) == 0u || (ACTION_REPEAT > 1u && !waits()) {
        load_stream(STEPS_DRAW);
        begin_step();
        store_stream(STEPS_DRAW);
    }
}

// Counts the step, and adds the time limit's flag to the task's.
fn end_step(outcome: u32) -> u32 {
    let elapsed = state[at(STATE_ELAPSED)] + 1u;
    let late = settings.time_limit != 0u && elapsed >= settings.time_limit;
    state[at(STATE_ELAPSED)] = elapsed;
    state[at(STATE_ENDED)] = u32(late || (outcome & (STATUS_TERMINATED | STATUS_TRUNCATED)) != 0u);
    return outcome | select(0u, STATUS_TRUNCATED, late);
}

fn store_status(status: u32) {
    results[at(RESULT_STATUS)] = status;
    results[at(RESULT_TERMINATED)] = u32((status & STATUS_TERMINATED) != 0u);
    results[at(RESULT_TRUNCATED)] = u32((status & STATUS_TRUNCATED) != 0u);
    results[at(RESULT_DIVERGED)] = u32((status & STATUS_DIVERGED) != 0u);
    results[at(RESULT_CONTACT_OVERFLOW)] = u32((status & STATUS_CONTACT_OVERFLOW) != 0u);
    // Each set of faults has a word that outlasts the step. All worlds that store to a word store the same value.
    if (status & (STATUS_CONTACT_OVERFLOW | STATUS_LOOPS_CUT)) != 0u {
        let faults = status % (1u << SUSPECT_SHIFT) / STATUS_DIVERGED;
        results[RESULT_ALARMS * settings.stride + faults] = faults * STATUS_DIVERGED;
    }
}

// Stores the state and the results after a step or a reset, and gives the status. `faults` are the engine's.
fn end_round(resetting: bool, first_round: bool, earlier: u32, faults: u32) -> u32 {
    if faults == OUT_OF_ROOM && !resetting && (settings.command & MAY_WAIT) != 0u {
        results[at(RESULT_STATUS)] = OUT_OF_ROOM;
        if ACTION_REPEAT > 1u {
            results[at(RESULT_NEXT_REPEAT)] = settings.repeat;
        }
        return OUT_OF_ROOM;
    }
    if !resetting {
        end_substeps();
    }
    let advances = !only_observes();
    load_stream(STEPS_DRAW);
    if STEPS_DRAW && !advances {  // The noise comes from afar in the stream, so that the next step does not repeat it.
        stream_state = ~stream_state;
    }
    var outcome = report(resetting, first_round, advances, select(was_reset(), resetting, advances));
    outcome |= select(0u, STATUS_TERMINATED | STATUS_DIVERGED, (faults & STATUS_DIVERGED) != 0u);
    store_stream(STEPS_DRAW && advances);
    if (outcome & STATUS_DIVERGED) != 0u {
        clear_report();
    }
    if !advances {
        return 0u;
    }
    var status = earlier | (faults & ~STATUS_DIVERGED);
    if resetting {
        // It also names a value that is not finite, unless the step before has.
        status |= STATUS_RESET | select(0u, (outcome >> SUSPECT_SHIFT) << SUSPECT_SHIFT, (earlier >> SUSPECT_SHIFT) == 0u);
    } else {
        status |= end_step(outcome);
    }
    if SPLIT_STEP && loops_were_cut(settings.zero) {
        status |= STATUS_LOOPS_CUT;
    }
    if is_repeat() && !waits() {
        status |= results[at(RESULT_STATUS)] & (STATUS_CONTACT_OVERFLOW | STATUS_LOOPS_CUT);
    }
    if ACTION_REPEAT > 1u {
        let goes_on = (status & (STATUS_TERMINATED | STATUS_TRUNCATED | STATUS_RESET)) == 0u;
        results[at(RESULT_NEXT_REPEAT)] = select(0u, (settings.repeat + 1u) % ACTION_REPEAT, goes_on);
    }
    store_status(status);
    return status;
}

// Whether a step with this status is followed by a reset at once.
fn resets_now(status: u32) -> bool {
    return settings.autoreset == SAME_STEP && (status & (STATUS_TERMINATED | STATUS_TRUNCATED)) != 0u;
}
