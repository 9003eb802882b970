// The passes over the tree: poses, motions, and the composite inertias that stand for the mass matrix.
//
// A lane takes a link or a dof, and walks from it to the root or over its subtree, which is a range of indices.
// Vectors have the world's axes, and positions are measured from the origin of their tree.

struct Pose {
    rotation: mat3x3<Real>,
    position: Vec,
}

fn pose_from(x: Quad, y: Quad, z: Quad) -> Pose {
    return Pose(mat3x3<Real>(x.xyz, y.xyz, z.xyz), Vec(x.w, y.w, z.w));
}

fn composed(outer: Pose, inner: Pose) -> Pose {
    return Pose(outer.rotation * inner.rotation, outer.position + outer.rotation * inner.position);
}

// The world is link -1.
fn link_pose(link: i32) -> Pose {
    let at = 3u * u32(link + 1);
    return pose_from(poses(at), poses(at + 1u), poses(at + 2u));
}

fn set_link_pose(link: i32, pose: Pose) {
    let at = 3u * u32(link + 1);
    set_poses(at, Quad(pose.rotation[0], pose.position.x));
    set_poses(at + 1u, Quad(pose.rotation[1], pose.position.y));
    set_poses(at + 2u, Quad(pose.rotation[2], pose.position.z));
    set_link_origin(u32(link + 1), Quad(pose.position, 0.0));
}

fn link_position(link: u32) -> Vec {
    return link_origin(link + 1u).xyz;
}

fn pose_in_parent(link: u32) -> Pose {
    return pose_from(local_poses(3u * link), local_poses(3u * link + 1u), local_poses(3u * link + 2u));
}

fn place_links() {
    for (var k = lane; k < LINKS; k += LANES) {
        var pose = pose_in_parent(k);
        for (var above = index_in(link_parent(k)); above >= 0; above = index_in(link_parent(u32(above)))) {
            pose = composed(pose_in_parent(u32(above)), pose);
        }
        set_link_pose(i32(k), pose);
    }
}

// The motion of a unit rate, about the tree's origin.
struct Dof {
    axis: Spatial,
    parent: i32,
    end: u32,  // of its subtree
}

fn dof_at(i: u32) -> Dof {
    let angular = dof_axes(i);
    let linear = dof_axes(NV + i);
    return Dof(Spatial(angular.xyz, linear.xyz), index_in(angular.w), u32(index_in(linear.w)));
}

fn place_axes() {
    for (var i = lane; i < NV; i += LANES) {
        let link = dof_link(i);
        let component = dof_component(i);
        let direction = poses(3u * (link + 1u) + component % 3u).xyz;
        let turns = component < 3u;
        set_dof_axes(i, Quad(select(Vec(), direction, turns), index_word(i32(dof_parent(i)))));
        set_dof_axes(NV + i, Quad(select(direction, cross(link_position(link), direction), turns), index_word(i32(dof_end(i)))));
    }
}

// Each link's spin and slide against its parent.
fn move_joints() {
    for (var k = lane; k < LINKS; k += LANES) {
        var own = Spatial();
        for (var i = link_first_dof(k); i < link_first_dof(k + 1u); i++) {
            let axis = dof_at(i).axis;
            let slide = select(Vec(), axis.linear, all(axis.angular == Vec()));
            own = add_scaled(own, Spatial(axis.angular, slide), rates(i));
        }
        set_joint_motion(k, Quad(own.angular, link_parent(k)));
        set_joint_motion(LINKS + k, Quad(own.linear, 0.0));
    }
}

// Each link's velocity, and its acceleration while no joint accelerates. The root's travel comes in last, so nothing
// cancels at high speed.
fn move_links() {
    for (var k = lane; k < LINKS; k += LANES) {
        let position = link_position(k);
        var velocity = Spatial();
        var acceleration = Spatial();
        var above = i32(k);
        while above >= 0 {
            let joint = joint_motion(u32(above));
            let spin = joint.xyz;
            let carried = cross(spin, position - link_position(u32(above)));
            acceleration.angular += cross(spin, velocity.angular);
            acceleration.linear += cross(spin, carried + 2.0 * velocity.linear);
            velocity.angular += spin;
            velocity.linear += carried + joint_motion(LINKS + u32(above)).xyz;
            above = index_in(joint.w);
        }
        set_link_terms(k, Quad(velocity.angular, 0.0));
        set_link_terms(LINKS + k, Quad(velocity.linear, 0.0));
        set_link_terms(2u * LINKS + k, Quad(acceleration.angular, 0.0));
        set_link_terms(3u * LINKS + k, Quad(acceleration.linear, 0.0));
    }
}

// By now `link_terms` holds each link's inertia and bias force about its own origin. A dof sums those of its subtree
// about its own link, where float32 loses least. Entry (i, j) of the mass matrix, for j at or above i, is then the
// power of `momentum_of(i)` along axis j.
fn sum_subtrees() {
    for (var i = lane; i < NV; i += LANES) {
        let link = dof_link(i);
        let origin = link_position(link);
        var mass = Real();
        var first = Vec();
        var moments = Vec();
        var products = Vec();  // xy, xz, yz
        var bias = Spatial();
        let end = dof_last_link(i);
        for (var k = link; k <= end; k++) {
            let terms = mat4x4<Real>(link_terms(k), link_terms(LINKS + k), link_terms(2u * LINKS + k), link_terms(3u * LINKS + k));
            let arm = link_position(k) - origin;
            let halfway = terms[2].xyz + arm * (0.5 * terms[0].w);
            let along = halfway * arm;
            mass += terms[0].w;
            first += terms[2].xyz + arm * terms[0].w;
            moments += terms[0].xyz + 2.0 * (along.yxx + along.zzy);
            products += terms[1].xyz - halfway.xxy * arm.yzz - halfway.yzz * arm.xxy;
            bias = add_scaled(bias, force_from(Spatial(terms[3].xyz, Vec(terms[1].w, terms[2].w, terms[3].w)), arm), 1.0);
        }
        let axis = dof_at(i).axis;
        let spin = axis.angular;
        let slide = select(Vec(), axis.linear, all(spin == Vec()));
        let turning = moments * spin + products.xxy * spin.yxx + products.yzz * spin.zzy;
        let own = force_from(Spatial(turning + cross(first, slide), mass * slide + cross(spin, first)), origin);
        let ground = ground_range(i);
        set_momenta(i, Quad(own.angular, index_word(i32(ground.x))));
        set_momenta(NV + i, Quad(own.linear, index_word(i32(ground.y))));
        set_imbalance(i, imbalance(i) + power_of(bias, Spatial(spin, slide)));
    }
}

// Of a dof's subtree, when that dof alone moves at a unit rate.
fn momentum_of(i: u32) -> Spatial {
    return Spatial(momenta(i).xyz, momenta(NV + i).xyz);
}

// What the search direction's entries come to, from a dof up to another, which is left out.
fn searched_motion(start: i32, stop: i32) -> Spatial {
    var motion = Spatial();
    var i = start;
    while i > stop {
        let dof = dof_at(u32(i));
        motion = add_scaled(motion, dof.axis, search(u32(i)));
        i = dof.parent;
    }
    return motion;
}

// The mass matrix times the search direction. Each loop takes its longest walks in its first round.
fn multiply_by_mass() {
    for (var k = lane; k < NV; k += LANES) {
        let i = NV - 1u - k;
        set_mass_search(i, power_of(momentum_of(i), searched_motion(i32(i), -1)) + armature(i) * search(i));
    }
    sync_solver();
    for (var i = lane; i < NV; i += LANES) {
        let dof = dof_at(i);
        var below = Spatial();
        for (var j = i + 1u; j < dof.end; j++) {
            below = add_scaled(below, momentum_of(j), search(j));
        }
        set_mass_search(i, mass_search(i) + power_of(below, dof.axis));
        if HAS_ADDED_INERTIA {
            set_mass_search(i, mass_search(i) + tendon_momentum(i));
        }
    }
}
