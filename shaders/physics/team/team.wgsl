// What the lanes of a team share, and how they agree.
//
// memory.py declares the arrays of a world, each as a pair of functions `name(i)` and `set_name(i, x)`. An array holds
// `Real`s or `Quad`s, in workgroup memory where they fit and in the `far_` buffers otherwise. Whole numbers are stored
// there as floats. kernel.py gives the constants in capitals, and the model's tables as functions of an index.
//
// A barrier needs uniform control flow. So whatever decides a loop or a branch around one comes from `broadcast`.

alias Vec = vec3<Real>;
alias Quad = vec4<Real>;

@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read> table_quads: array<vec4u>;  // the same buffer
@group(0) @binding(3) var<storage, read> state: array<u32>;
@group(0) @binding(4) var<storage, read_write> scratch: array<u32>;
@group(0) @binding(5) var<storage, read_write> far_quads: array<Quad>;
@group(0) @binding(6) var<storage, read_write> far_words: array<Real>;

var<private> lane: u32;
var<private> slot: u32;  // which world of this dispatch

var<workgroup> notice: u32;
var<workgroup> vote: atomic<u32>;

// A motion (angular, linear) or a force (torque, force), with the world's axes.
struct Spatial {
    angular: Vec,
    linear: Vec,
}

fn power_of(force: Spatial, motion: Spatial) -> Real {
    return dot(force.angular, motion.angular) + dot(force.linear, motion.linear);
}

fn add_scaled(sum: Spatial, term: Spatial, factor: Real) -> Spatial {
    return Spatial(sum.angular + term.angular * factor, sum.linear + term.linear * factor);
}

// A motion about the origin, as seen at a point.
fn motion_at(motion: Spatial, point: Vec) -> Spatial {
    return Spatial(motion.angular, motion.linear + cross(motion.angular, point));
}

// A force at a point, about the origin.
fn force_from(force: Spatial, point: Vec) -> Spatial {
    return Spatial(force.angular + cross(point, force.linear), force.linear);
}

// An index of -1 or more as a float, from which it comes back without a conversion. Walks up the tree wait for that.
fn index_word(i: i32) -> Real {
    return Real(bitcast<f32>(i + 0x4b000001));
}

fn index_in(word: Real) -> i32 {
    return bitcast<i32>(f32(word)) - 0x4b000001;
}

fn table_word(i: u32) -> u32 {
    return table[i];
}

// A value of the model that this world holds itself.
fn varied(cell: u32) -> f32 {
    return bitcast<f32>(state[(FIRST_VARIED + cell) * settings.stride + settings.first_world + slot]);
}

// Every lane sees what the others have stored.
fn sync() {
    if !COHERENT {
        storageBarrier();
    }
    workgroupBarrier();
}

// The same, for the arrays of the factorisation and the line search alone.
fn sync_solver() {
    if !COHERENT && !SOLVER_IS_NEAR {
        storageBarrier();
    }
    workgroupBarrier();
}

// The first lane's value.
fn broadcast(value: u32) -> u32 {
    if lane == 0u {
        notice = value;
    }
    return workgroupUniformLoad(&notice);
}

// A copy of a uniform flag, to be tested in a loop that lanes leave at different times. Direct3D's compiler FXC takes
// whatever such a loop branches on to differ between lanes afterwards, and refuses the barriers that depend on it.
fn detached(flag: bool) -> bool {
    return opaque_index(u32(flag)) != 0u;
}

fn any_lane(holds: bool) -> bool {
    if holds {
        atomicStore(&vote, 1u);
    }
    let found = workgroupUniformLoad(&vote) != 0u;
    atomicStore(&vote, 0u);
    workgroupBarrier();
    return found;
}

// The sum over the lanes, in a fixed order. There must be a barrier between two calls.
fn team_sum(term: Quad) -> Quad {
    set_partial_sum(lane, term);
    sync_solver();
    if lane < LANES / 8u {
        var sum = Quad();
        for (var k = 0u; k < 8u; k++) {
            sum += partial_sum(k * (LANES / 8u) + lane);
        }
        set_partial_sum(LANES + lane, sum);
    }
    sync_solver();
    var sum = Quad();
    for (var k = 0u; k < LANES / 8u; k++) {
        sum += partial_sum(LANES + k);
    }
    return sum;
}
