// What the host tells each dispatch of a step. dispatch.py fills it.

struct Settings {
    first_world: u32,  // of this dispatch
    worlds: u32,
    stride: u32,  // words in a row of `state` or `results`
    command: u32,
    autoreset: u32,
    time_limit: u32,  // 0 for none
    substeps: u32,  // in this dispatch
    dt: f32,  // of one step of the task
    resume: u32,  // how many substeps earlier dispatches of this step have taken
    finish: u32,  // this dispatch ends it
    zero: u32,
    repeat: u32,  // how many of the task's steps the env's step has taken
    // Only the team engine has these.
    phase: u32,  // for the task's kernel, how many rounds this step has had; for the team's, 1 to settle resets
    scratch_words: u32,  // for each world
    contacts_at: u32,  // in a world's row of those; 0 if the task reads none
}

@group(0) @binding(0) var<uniform> settings: Settings;
