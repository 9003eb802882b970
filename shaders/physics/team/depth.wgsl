// Measures each contact's depth again in float64. A stiff contact rests no deeper than the rounding of a float32 pose,
// and its force jumps as it begins to touch.
//
// The narrow phase still gives the normal, and says which corner, edge or face touches. An error in the normal or
// along the surface changes the depth only in second order. depth.py gives each link's pose in its parent.

const EXACT_DEPTH = true;
const CLEARANCE = 1e-6;  // The narrow phase also lists the contacts that are this far from touching.

fn exact_sum(high: vec4f, low: vec4f) -> Quad {
    return Quad(high) + Quad(low);
}

// The quaternion has its real part last, and need not be of unit length.
fn moved(rest: Pose, turn: Quad, shift: Quad) -> Pose {
    let twice = turn.xyz * (2.0 / dot(turn, turn));
    let squares = twice * turn.xyz;
    let diagonal = 1.0 - squares.yxx - squares.zzy;
    let plus = twice.yzx * turn.zxy + twice * turn.w;
    let minus = twice.yzx * turn.zxy - twice * turn.w;
    let rotation = mat3x3<Real>(Vec(diagonal.x, plus.z, minus.y), Vec(minus.z, diagonal.y, plus.x), Vec(plus.y, minus.x, diagonal.z));
    return composed(rest, Pose(rotation, shift.xyz));
}

// Here and in `hinged`, `joint` holds the joint's position and then its `qpos0`.
fn slid(rest: Pose, axis: vec4f, joint: Quad) -> Pose {
    return Pose(rest.rotation, rest.position + rest.rotation * (Vec(axis.xyz) * (joint.x - joint.y)));
}

// WGSL has no sine for float64. The series are for an eighth of the angle, which is then doubled twice.
fn hinged(rest: Pose, axis: vec4f, joint: Quad) -> Pose {
    let angle = joint.x - joint.y;
    let x = (angle - Real(round(f32(angle) * 0.15915494)) * 6.283185307179586lf) * 0.125;
    var pair = vec2<Real>(1.0);  // the cosine, and the sine over x
    pair = 1.0 - pair * (x * x) * vec2<Real>(1.0lf / 90.0lf, 1.0lf / 110.0lf);
    pair = 1.0 - pair * (x * x) * vec2<Real>(1.0lf / 56.0lf, 1.0lf / 72.0lf);
    pair = 1.0 - pair * (x * x) * vec2<Real>(1.0lf / 30.0lf, 1.0lf / 42.0lf);
    pair = 1.0 - pair * (x * x) * vec2<Real>(1.0lf / 12.0lf, 1.0lf / 20.0lf);
    pair = 1.0 - pair * (x * x) * vec2<Real>(1.0lf / 2.0lf, 1.0lf / 6.0lf);
    let sine = 2.0 * pair.x * pair.y * x;
    let cosine = 2.0 * pair.x * pair.x - 1.0;
    return moved(rest, Quad(Vec(axis.xyz) * (2.0 * sine * cosine), 1.0 - 2.0 * sine * sine), Quad());
}

// The first LINKS poses are in the links' parents. Then comes the world, and each link in the world.
fn exact_pose(k: u32) -> Pose {
    return pose_from(exact_poses(3u * k), exact_poses(3u * k + 1u), exact_poses(3u * k + 2u));
}

fn set_exact_pose(k: u32, pose: Pose) {
    set_exact_poses(3u * k, Quad(pose.rotation[0], pose.position.x));
    set_exact_poses(3u * k + 1u, Quad(pose.rotation[1], pose.position.y));
    set_exact_poses(3u * k + 2u, Quad(pose.rotation[2], pose.position.z));
}

fn place_links_exactly() {
    for (var k = lane; k <= LINKS; k += LANES) {
        var pose = link_pose(-1);
        for (var above = i32(k) - 1; above >= 0; above = i32(carrying_link(u32(above)))) {
            pose = composed(exact_pose(u32(above)), pose);
        }
        set_exact_pose(LINKS + k, pose);
    }
}

fn exact_geom_quad(geom: u32, k: u32) -> Quad {
    return exact_sum(geom_quad(geom, k), bitcast<vec4f>(table_quads[LOW_GEOM_TABLE + 4u * geom + k]));
}

// As in a `Shape`, the axes that a geom does not need are zero.
fn exact_geom_pose(geom: u32) -> Pose {
    let axis = exact_geom_quad(geom, GEOM_AXIS).xyz;
    let side = exact_geom_quad(geom, GEOM_SIDE).xyz;
    let in_link = Pose(mat3x3<Real>(side, cross(axis, side), axis), exact_geom_quad(geom, GEOM_POSITION).xyz);
    return composed(exact_pose(LINKS + (geom_word(geom, GEOM_POSITION) & 0xffffu)), in_link);
}

// Puts a point that is within `rounding` of a primitive's faces onto them, and gives its place in the world.
fn exact_point(geom: u32, shape: Shape, point: vec3f, outward: Vec, rounding: f32) -> Vec {
    let kind = geom_word(geom, GEOM_BOX_CENTRE);
    let pose = exact_geom_pose(geom);
    let size = exact_geom_quad(geom, GEOM_SIZE).xyz;
    let skin = outward * select(Real(), exact_geom_quad(geom, GEOM_AXIS).w, kind < ELLIPSOID);
    let frame = mat3x3f(shape.side, cross(shape.axis, shape.side), shape.axis);
    let found = (point - shape.centre - vec3f(skin)) * frame;
    let on_face = abs(abs(found) - vec3f(size)) < vec3f(rounding);
    var local = select(Vec(found), select(size, -size, found < vec3f()), on_face);
    if kind == ELLIPSOID {
        let stretched = (outward * pose.rotation) * size;
        local = stretched * size / sqrt(dot(stretched, stretched));
    } else if kind == CYLINDER {
        let across = vec2<Real>(found.xy);
        let on_side = abs(length(found.xy) - shape.radius) < rounding;
        local = Vec(select(across, across * (size.x / sqrt(dot(across, across))), on_side), local.z);
    }
    return pose.position + pose.rotation * local + skin;
}

fn clearance(narrow_phase: u32) -> f32 {
    return select(0.0, CLEARANCE, narrow_phase < CONVEX_PHASE);
}

// MuJoCo gives all the contacts of a convex search one depth, so those are measured only if there can be just one.
fn touch_depth(pair: u32, touch: Touch) -> Real {
    let geoms = geoms_in(table[PAIR_TABLE + pair]);
    let kinds = vec2u(geom_word(geoms.x, GEOM_BOX_CENTRE), geom_word(geoms.y, GEOM_BOX_CENTRE));
    var distance = Real(touch.distance);
    if current.narrow_phase < CONVEX_PHASE || (current.narrow_phase == CONVEX_PHASE && any(kinds == vec2u(ELLIPSOID))) {
        var normal = Vec(touch.normal);
        normal *= 1.5 - 0.5 * dot(normal, normal);
        if kinds.x == PLANE {
            normal = exact_geom_pose(geoms.x).rotation[2];
        }
        let half = touch.normal * (0.5 * touch.distance);
        let rounding = 1e-6 * dot(abs(touch.position) + abs(current.a.centre) + abs(current.b.centre), vec3f(1.0));
        let first = exact_point(geoms.x, current.a, touch.position - half, normal, rounding);
        let measured = dot(normal, exact_point(geoms.y, current.b, touch.position + half, -normal, rounding) - first);
        if abs(f32(measured) - touch.distance) < rounding + CLEARANCE {  // Otherwise the point is not on the surfaces.
            distance = measured;
        }
    }
    return Real(pair_margin(pair)) - distance;
}
