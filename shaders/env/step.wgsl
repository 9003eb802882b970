// One env step or reset for each world: substeps, reward, termination, time limit, autoreset, observation.
//
// Traced from the model and the task (program.py): the constants in capitals that are not declared here,
// `vary_model`, `begin_step`, `load_state`, `reset_state`, `store_partial`, `begin_substep`, `integrate`, `report`,
// `sense`, `clear_report` and `keep_final_report`. `state` and `results` are tables of named fields (buffers.py).

struct Settings {
    first_world: u32,  // of this dispatch
    worlds: u32,
    stride: u32,  // words in a row of `state` or `results`
    command: u32,
    autoreset: u32,
    time_limit: u32,  // 0 for none
    substeps: u32,  // in this dispatch
    dt: f32,  // of a whole env step
    resume: u32,  // an earlier dispatch began this step
    finish: u32,  // this dispatch ends it
    zero: u32,
}

// The bits of a command. With neither, it steps all worlds.
const RESET = 1u;
const ONLY_REQUESTED = 2u;

const NEXT_STEP = 0u;
const SAME_STEP = 1u;

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read> action: array<f32>;
@group(0) @binding(3) var<storage, read_write> q: array<f32>;
@group(0) @binding(4) var<storage, read_write> v: array<f32>;
@group(0) @binding(5) var<storage, read_write> qdd: array<f32>;
@group(0) @binding(6) var<storage, read_write> state: array<u32>;
@group(0) @binding(7) var<storage, read_write> results: array<u32>;
@group(0) @binding(8) var<storage, read_write> scratch: array<u32>;

var<private> world: u32;
var<private> scratch_start: u32;

// The scratch buffer interleaves this many neighbouring worlds, word by word.
const SCRATCH_BLOCK = 32u;

fn in_scratch(word: u32) -> u32 {
    return scratch_start + word * SCRATCH_BLOCK;
}

fn table_word(i: u32) -> u32 {
    return table[i];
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

fn begin_episode() {
    load_stream(true);
    reset_state();
    contacts_overflowed = false;
    store_stream(true);
    state[at(STATE_ELAPSED)] = 0u;
    state[at(STATE_ENDED)] = 0u;
}

fn faults() -> u32 {
    var status = select(0u, STATUS_CONTACT_OVERFLOW, contacts_overflowed);
    if SPLIT_STEP && loops_were_cut(settings.zero) {
        status |= STATUS_LOOPS_CUT;
    }
    return status;
}

// Counts the step, and adds the time limit's flag to the task's.
fn end_step(outcome: u32) -> u32 {
    let elapsed = state[at(STATE_ELAPSED)] + 1u;
    let late = settings.time_limit != 0u && elapsed >= settings.time_limit;
    state[at(STATE_ELAPSED)] = elapsed;
    state[at(STATE_ENDED)] = u32(late || (outcome & STATUS_TERMINATED) != 0u);
    return outcome | select(0u, STATUS_TRUNCATED, late);
}

// With `hold`, only works out the forces of the present state.
fn advance(substeps: u32, hold: bool) {
    for (var substep = 0u; substep < substeps; substep++) {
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

fn store_status(status: u32) {
    results[at(RESULT_STATUS)] = status;
    results[at(RESULT_TERMINATED)] = u32((status & STATUS_TERMINATED) != 0u);
    results[at(RESULT_TRUNCATED)] = u32((status & STATUS_TRUNCATED) != 0u);
    results[at(RESULT_DIVERGED)] = u32((status & STATUS_DIVERGED) != 0u);
    results[at(RESULT_CONTACT_OVERFLOW)] = u32((status & STATUS_CONTACT_OVERFLOW) != 0u);
}

// Every invocation of a workgroup must reach each barrier. So in lockstep, those that have nothing to step
// step all the same, and store nothing of it.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let slot = id.x + id.y * groups.x * WORKGROUP_SIZE;
    world = settings.first_world + min(slot, settings.worlds - 1u);
    scratch_start = slot / SCRATCH_BLOCK * SCRATCH_BLOCK * SCRATCH_WORDS + slot % SCRATCH_BLOCK;

    let chosen = (settings.command & ONLY_REQUESTED) == 0u || state[at(STATE_REQUESTED)] != 0u;
    let due = settings.autoreset == NEXT_STEP && state[at(STATE_ENDED)] != 0u;
    var busy = slot < settings.worlds && chosen;
    var resetting = (settings.command & RESET) != 0u || due;
    var status = 0u;
    if SPLIT_STEP && resetting {
        busy &= settings.finish != 0u;
    } else if SPLIT_STEP && settings.resume != 0u {
        status = state[at(STATE_FAULTS)];
    }

    // A second round is a same-step reset. Sharing the code keeps one copy of the dynamics in the kernel.
    for (var round = 0u; round < select(1u, 2u, settings.autoreset == SAME_STEP); round++) {
        if !LOCKSTEP && !busy {
            return;
        }
        let stepping = select(!resetting, round == 0u, LOCKSTEP);
        let substeps = max(select(0u, settings.substeps, stepping), u32(RESET_NEEDS_FORCES));
        if busy {
            vary_model(resetting);
        }
        if busy && !resetting && settings.resume == 0u {
            load_stream(STEPS_DRAW);
            begin_step();
            store_stream(STEPS_DRAW);
        }
        if RESET_NEEDS_FORCES && busy && resetting {
            begin_episode();
        } else {
            load_state();
        }
        advance(substeps, RESET_NEEDS_FORCES && resetting);
        if !RESET_NEEDS_FORCES && busy && resetting {
            begin_episode();
        }

        if busy && SPLIT_STEP && settings.finish == 0u {
            store_partial();
            state[at(STATE_FAULTS)] = status | faults();
            busy = false;
        } else if busy {
            load_stream(STEPS_DRAW);
            let outcome = report(resetting, round == 0u);
            store_stream(STEPS_DRAW);
            if (outcome & STATUS_DIVERGED) != 0u {
                clear_report();
            }
            if resetting {
                status |= STATUS_RESET;
            } else {
                status |= end_step(outcome);
            }
            status |= faults();
            store_status(status);
            let ended = (status & (STATUS_TERMINATED | STATUS_TRUNCATED)) != 0u;
            busy = settings.autoreset == SAME_STEP && ended && !resetting;
            if busy {
                keep_final_report();
            }
            resetting = true;
        }
    }
}
