// The team engine's kernel: a workgroup takes one world through its substeps.
//
// The world comes from its row of `scratch`, where env/team_step.wgsl has put it, and goes back there with the solution.
// handover.py lays out that row. passes.py traces the functions that are not declared in this folder.

var<private> stage: u32;  // of the integrator
var<private> snapshot: u32;  // which of the row's solutions is being written

fn in_row(word: u32) -> u32 {
    return slot * settings.scratch_words + word;
}

fn present_stage() -> u32 {
    return stage;
}

fn set_latest(i: u32, x: Real) {
    scratch[in_row(ROW_OTHERS + i)] = bitcast<u32>(f32(x));
}

fn set_solution(i: u32, x: Real) {
    scratch[in_row(ROW_SOLUTIONS + snapshot * SOLUTION_WORDS + i)] = bitcast<u32>(f32(x));
}

fn load_world() {
    for (var k = lane; k < INPUTS; k += LANES) {
        set_inputs(k, Real(bitcast<f32>(scratch[in_row(ROW_INPUTS + k)])));
    }
    for (var k = lane; k < LINKS; k += LANES) {
        set_link_parent(k, index_word(i32(parent_link(k))));
    }
    for (var k = lane; k < FIRST_SPARSE + SPARSE_ROWS; k += LANES) {
        set_rows(k, Quad());
        set_slacks(k, 0.0);
    }
    if lane == 0u {
        set_link_pose(-1, Pose(mat3x3<Real>(Vec(1.0, 0.0, 0.0), Vec(0.0, 1.0, 0.0), Vec(0.0, 0.0, 1.0)), Vec()));
    }
    atomicStore(&vote, 0u);
    sync();
    begin_world();
    sync();
}

fn store_world() {
    for (var k = lane; k < INPUTS; k += LANES) {
        scratch[in_row(ROW_INPUTS + k)] = bitcast<u32>(f32(inputs(k)));
    }
    let cut = SPLIT_STEP && any_lane(loops_were_cut(settings.zero));
    if lane == 0u {
        scratch[in_row(ROW_FAULTS)] |= faults | select(0u, STATUS_LOOPS_CUT, cut);
    }
}

fn store_vector(at: u32, x: Vec) {
    scratch[at] = bitcast<u32>(f32(x.x));
    scratch[at + 1u] = bitcast<u32>(f32(x.y));
    scratch[at + 2u] = bitcast<u32>(f32(x.z));
}

fn store_solution() {
    report_solution();
    for (var i = lane; i < NV; i += LANES) {
        set_solution(SOLUTION_QFRC + i, constraint_force_at(i));
    }
    if lane == 0u {
        scratch[in_row(ROW_CONTACT_COUNTS + snapshot)] = contact_count;
    }
    for (var c = lane; settings.contacts_at != 0u && c < contact_count; c += LANES) {
        let at = in_row(settings.contacts_at + (snapshot * MAX_CONTACTS + c) * CONTACT_WORDS);
        let normal = contact(c, CONTACT_NORMAL);
        let tangent = contact(c, CONTACT_TANGENT);
        var force = add_scaled(Spatial(), contact_force(c), contact_sign(c));
        if HAS_ADHESION {
            force = add_scaled(force, attraction(c), contact_sign(c));
        }
        scratch[at] = u32(normal.w);
        scratch[at + 1u] = bitcast<u32>(f32(tangent.w));
        store_vector(at + 2u, contact(c, CONTACT_LATE).xyz);
        store_vector(at + 5u, normal.xyz);
        store_vector(at + 8u, tangent.xyz);
        store_vector(at + 11u, force.angular);
        store_vector(at + 14u, force.linear);
    }
}

// From positions, velocities and controls to accelerations.
fn evaluate() {
    transform_joints();
    place_links_exactly();
    forget_couplings();
    sync();
    place_links();
    sync();
    place_axes();
    find_rates();
    if HAS_TENDON_PIECES {
        find_link_shifts();
        sync();
        find_tendon_pieces();
    }
    let earlier_count = contact_count;
    if PAIRS > 0u {
        contact_count = collide();
    }
    sync();
    let rounds = find_islands();
    move_joints();
    find_tendon_moments();
    find_tendon_lengths();
    make_contacts(earlier_count);
    sync();
    move_links();
    keep_link_motions();
    find_tendon_velocities();
    find_adhesion_moments();
    sync();
    actuate_and_constrain();
    sync();
    if HAS_JOINT_SUMS {
        sum_at_joints();
        sync();
    }
    find_forces();
    sync();
    sum_subtrees();
    differentiate_bias();
    if HAS_ATTRACTION {
        add_attractions();
    }
    solve(rounds);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u, @builtin(local_invocation_index) index: u32) {
    if group.x + group.y * groups.x >= settings.worlds {
        return;
    }
    slot = group.x + group.y * groups.x;
    lane = index;
    let job = broadcast(scratch[in_row(ROW_JOB)]);
    let settles = settings.phase != 0u;  // Such a dispatch steps only the worlds that were just reset.
    let holds = job == JOB_FORCES && settings.finish != 0u && !settles;
    if job != select(JOB_STEP, JOB_FORCES, settles) && !holds {
        return;
    }
    load_world();
    let evaluations = select(settings.substeps * STAGES, 1u, holds);
    for (var count = 0u; count < evaluations; count++) {
        // Otherwise a compiler keeps all that follows from the lane in registers, and fewer teams fit on a GPU.
        lane = (index + count * settings.zero) % LANES;
        stage = count % STAGES;
        if STAGES > 1u && count % STAGES == 0u {
            begin_substep();
        }
        evaluate();
        // Sensors see the first stage of the last substep, and all else the last stage.
        let sensed = STAGES > 1u && (holds || count + STAGES == evaluations);
        let last = count + 1u == evaluations;
        for (var k = u32(!last); k <= u32(sensed); k++) {
            snapshot = k;
            store_solution();
        }
        if !holds {
            if last {
                report_latest();
            }
            sync();
            integrate();
        }
        sync();
    }
    store_world();
}
