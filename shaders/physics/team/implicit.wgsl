// The integrator `implicit`. To the damping B it adds C, the derivative of the bias force by the velocity.
//
// M + h (B + C) is not symmetric, but it is zero unless one dof is above the other. So each dof has an entry for each
// dof on its path from the root, with `lower` in its row and `upper` in its column. Elimination from the leaves fills
// in nothing.

fn depth_of(i: u32) -> u32 {
    return path_start(i + 1u) - path_start(i) - 1u;
}

// Before `find_forces` overwrites them.
fn keep_link_motions() {
    for (var k = lane; k < LINKS; k += LANES) {
        set_link_motions(k, link_terms(k));
        set_link_motions(LINKS + k, link_terms(LINKS + k));
    }
}

// About its link's origin.
struct Rigid {
    moments: mat3x3<Real>,
    first: Vec,
    mass: Real,
}

fn rigid_of(link: u32) -> Rigid {
    let moments = link_terms(link);
    let products = link_terms(LINKS + link).xyz;
    let matrix = mat3x3<Real>(Vec(moments.x, products.xy), Vec(products.x, moments.y, products.z), Vec(products.yz, moments.z));
    return Rigid(matrix, link_terms(2u * LINKS + link).xyz, moments.w);
}

fn momentum_with(rigid: Rigid, motion: Spatial) -> Spatial {
    return Spatial(rigid.moments * motion.angular + cross(rigid.first, motion.linear), rigid.mass * motion.linear + cross(motion.angular, rigid.first));
}

// A point that moves, from which a dof's subtree is seen. Nothing then cancels when it is far away or fast.
struct Viewpoint {
    position: Vec,
    velocity: Vec,
}

// A dof's axis, and the acceleration that a unit rate of it gives to its whole subtree alike.
struct Stirring {
    axis: Spatial,
    acceleration: Spatial,
}

fn stirring_of(i: u32, view: Viewpoint) -> Stirring {
    let link = dof_link(i);
    let axis = dof_at(i).axis;
    let slide = select(Vec(), axis.linear, all(axis.angular == Vec()));
    let spin = link_motions(link).xyz;
    let parent_spin = spin - joint_motion(link).xyz;
    let carried = cross(link_motions(LINKS + link).xyz - view.velocity, axis.angular) + cross(parent_spin, slide);
    let arm = view.position - link_position(link);
    return Stirring(motion_at(Spatial(axis.angular, slide), arm), motion_at(Spatial(cross(parent_spin + spin, axis.angular), 2.0 * carried), arm));
}

// What else a unit rate about an axis above a link adds to the link's bias force, about its origin.
fn turning_force(rigid: Rigid, spin: Vec, velocity: Vec, axis: Vec) -> Spatial {
    let own = cross(axis, rigid.moments * spin) + cross(spin, rigid.moments * axis) - rigid.moments * cross(spin, axis);
    let coriolis = momentum_with(rigid, Spatial(Vec(), 2.0 * cross(axis, velocity)));
    return add_scaled(Spatial(own, 2.0 * cross(axis, cross(spin, rigid.first))), coriolis, 1.0);
}

// Sets the matrix to h C. `link_terms` must hold the links' inertias.
fn differentiate_bias() {
    for (var i = lane; i < NV; i += LANES) {
        let view = Viewpoint(link_position(dof_link(i)), link_motions(LINKS + dof_link(i)).xyz);
        let own = stirring_of(i, view);
        var momentum = Spatial();
        var force = Spatial();  // of this dof's unit rate
        var felt = Vec();  // by this dof, of a unit rate about each of the world's axes
        for (var k = dof_link(i); k <= dof_last_link(i); k++) {
            let rigid = rigid_of(k);
            let arm = link_position(k) - view.position;
            let axis = motion_at(own.axis, arm);
            var there = momentum_with(rigid, motion_at(own.acceleration, arm));
            for (var component = 0u; component < 3u; component++) {
                let unit = select(Vec(), Vec(1.0), vec3u(0u, 1u, 2u) == vec3u(component));
                let turning = turning_force(rigid, link_motions(k).xyz, link_motions(LINKS + k).xyz - view.velocity, unit);
                felt += unit * power_of(turning, axis);
                there = add_scaled(there, turning, dot(unit, axis.angular));
            }
            momentum = add_scaled(momentum, force_from(momentum_with(rigid, axis), arm), 1.0);
            force = add_scaled(force, force_from(there, arm), 1.0);
        }
        for (var entry = path_start(i); entry < path_start(i + 1u); entry++) {
            let above = stirring_of(path_dof(entry), view);
            set_lower(entry, TIMESTEP * (power_of(momentum, above.acceleration) + dot(felt, above.axis.angular)));
            set_upper(entry, TIMESTEP * power_of(force, above.axis));
        }
    }
}

// What a fluid adds to an entry below the diagonal and takes from its mirror image, at 256 times its row plus its column.
fn set_skew(at: u32, x: Real) {
    let entry = path_start(at / 256u) + depth_of(at % 256u);
    set_lower(entry, lower(entry) + x);
    set_upper(entry, upper(entry) - x);
}

fn pivot_of(i: u32) -> Real {
    return lower(path_start(i + 1u) - 1u);
}

// Sets the search direction to what h (B + C) takes from qacc. `hessian` must hold M + h B, and `right_side` h B qacc.
fn solve_implicit() {
    sync();
    for (var i = lane; i < NV; i += LANES) {
        var right = right_side(i);
        for (var entry = path_start(i); entry < path_start(i + 1u); entry++) {
            right += lower(entry) * qacc(path_dof(entry));
        }
        for (var below = i + 1u; below < dof_end(i); below++) {
            right += upper(path_start(below) + depth_of(i)) * qacc(below);
        }
        set_right_side(i, right);
    }
    sync();
    for (var i = lane; i < NV; i += LANES) {
        for (var entry = path_start(i); entry < path_start(i + 1u); entry++) {
            let j = path_dof(entry);
            let symmetric = hessian(hessian_row(i).base + (j & ~3u))[j & 3u];
            set_lower(entry, lower(entry) + symmetric);
            set_upper(entry, upper(entry) + symmetric);
        }
    }
    for (var done = 0u; done < NV; done++) {
        sync();
        let k = NV - 1u - done;
        let start = path_start(k);
        for (var depth = lane; depth < depth_of(k); depth += LANES) {
            let above = path_dof(start + depth);
            let gains = vec2<Real>(upper(start + depth), lower(start + depth)) / pivot_of(k);
            for (var higher = 0u; higher <= depth; higher++) {
                let entry = path_start(above) + higher;
                set_lower(entry, lower(entry) - gains.x * lower(start + higher));
                set_upper(entry, upper(entry) - gains.y * upper(start + higher));
            }
            set_right_side(above, right_side(above) - gains.x * right_side(k));
        }
    }
    for (var depth = 0u; depth < LONGEST_PATH; depth++) {
        sync();
        for (var i = lane; i < NV; i += LANES) {
            if depth <= depth_of(i) {
                let above = path_dof(path_start(i) + depth);
                let found = right_side(above) / pivot_of(above);
                if above == i {
                    set_search(i, found);
                } else {
                    set_right_side(i, right_side(i) - lower(path_start(i) + depth) * found);
                }
            }
        }
    }
    sync();
}
