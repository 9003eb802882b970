// A box against a sphere, a capsule or a box. It needs solid.wgsl and patch.wgsl.

// A capsule's axis in the frame of a box, with that box's size.
struct Shaft {
    centre: vec3f,
    axis: vec3f,
    half_length: f32,
    size: vec3f,
}

// The direction in which a shaft leaves a box soonest, and in w how far it has to go: not at all, if negative.
fn shaft_way_out(shaft: Shaft) -> vec4f {
    var best = vec4f(0.0, 0.0, 1.0, 1e30);
    for (var k = 0u; k < 6u; k++) {
        let across = select(cross(unit_axis(k % 3u), shaft.axis), unit_axis(k), k < 3u);
        let normal = direction_of(across);
        let offset = dot(normal, shaft.centre);
        let depth = dot(abs(normal), shaft.size) + shaft.half_length * abs(dot(normal, shaft.axis)) - abs(offset);
        if dot(across, across) > NARROW_NOISE && depth < best.w {
            best = vec4f(select(normal, -normal, offset < 0.0), depth);
        }
    }
    return best;
}

// From the box to a point of the shaft.
fn shaft_gap(shaft: Shaft, along: f32) -> vec3f {
    let point = shaft.centre + shaft.axis * along;
    return point - clamp(point, -shaft.size, shaft.size);
}

// For each axis of the box, -1, 0 or 1 for the side of it that the nearest point is on; and in w, that point.
// The slope of the squared distance along the shaft rises linearly between the planes of the box's faces.
fn shaft_nearest(shaft: Shaft) -> vec4f {
    var low = vec2f(-shaft.half_length, dot(shaft.axis, shaft_gap(shaft, -shaft.half_length)));
    var high = vec2f(shaft.half_length, dot(shaft.axis, shaft_gap(shaft, shaft.half_length)));
    if low.y >= 0.0 || high.y <= 0.0 {
        let end = select(high.x, low.x, low.y >= 0.0);
        return vec4f(sign(shaft_gap(shaft, end)), end);
    }
    for (var k = 0u; k < 6u; k++) {
        let normal = unit_axis(k % 3u);
        let rate = dot(normal, shaft.axis);
        let rise = dot(normal, select(shaft.size, -shaft.size, k < 3u) - shaft.centre);
        let along = rise / select(rate, 1e-20, abs(rate) < 1e-20);
        if low.x < along && along < high.x {
            let crossing = vec2f(along, dot(shaft.axis * (1.0 - normal), shaft_gap(shaft, along)));
            high = select(high, crossing, crossing.y >= 0.0);
            low = select(crossing, low, crossing.y >= 0.0);
        }
    }
    let along = mix(low.x, high.x, -low.y / max(high.y - low.y, 1e-30));
    return vec4f(sign(shaft_gap(shaft, 0.5 * (low.x + high.x))), along);
}

// Where MuJoCo tries a second contact: as far from the first as the shaft stays over the face or the edge that
// it runs most nearly along. Beyond the shaft's end if it points at the box, and has none.
fn shaft_second(shaft: Shaft, nearest_sides: vec3f, first: f32) -> f32 {
    let at_an_end = abs(first) >= shaft.half_length;
    var sides = nearest_sides;
    if at_an_end && dot(sides, sides) == 2.0 {
        // An edge counts as its corner if the line of the shaft passes nearest to it beyond that corner.
        let lean = shaft.axis * abs(sides);
        let along = dot(sides * shaft.size - shaft.centre, lean) / max(dot(lean, lean), NARROW_NOISE);
        sides = select(sides, sign(shaft_gap(shaft, along)), sides == vec3f(0.0));
    }
    let outside = sides != vec3f(0.0);
    let count = dot(abs(sides), vec3f(1.0));
    let inward = select(vec3f(0.0), abs(sides), (shaft.axis > vec3f(0.0)) != (sides > vec3f(0.0)));
    let inwards = dot(inward, vec3f(1.0));  // the number of sides that going forwards brings nearer
    let pace = abs(shaft.axis);
    var forwards = first < 0.0;
    var crossed = vec3f(0.0);  // the axes along which it runs from one side of the box to the other
    if count > 1.0 {
        if (inwards == 0.0 || inwards == count) && (count == 3.0 || at_an_end) {
            return 1e30;
        }
        if count == 3.0 {
            let odd = select(1.0 - inward, inward, inwards == 1.0);
            crossed = select(1.0 - odd, odd, dot(odd, pace * pace) > 0.5);
        } else {
            let across = pace * abs(sides);
            crossed = vec3f(across == vec3f(largest(across))) * abs(sides);
        }
        forwards = dot(crossed, inward) > 0.0;
    }
    let heading = select(-1.0, 1.0, forwards);
    let ahead = shaft.size - (shaft.centre + shaft.axis * first) * signs(shaft.axis * heading);
    let room = select(ahead, select(vec3f(1e9), 2.0 * shaft.size, crossed > vec3f(0.0)), outside);
    let travel = -largest(-max(room, vec3f(1e-9)) / max(pace, vec3f(1e-20)));
    return clamp(first + heading * travel, -shaft.half_length, shaft.half_length);
}

// Spheres at one or two points of the capsule's axis. An axis that enters the box is first lifted out of it.
fn capsule_box(a: Solid, b: Solid, margin: f32) {
    var shaft = Shaft((a.centre - b.centre) * b.frame, a.frame[2] * b.frame, a.size.z, b.size);
    let way_out = shaft_way_out(shaft);
    if -way_out.w >= a.radius + margin {
        return;
    }
    let lift = select(0.0, way_out.w + a.radius, way_out.w > 0.0);
    shaft.centre += way_out.xyz * lift;
    let nearest = shaft_nearest(shaft);
    let second = select(1e30, shaft_second(shaft, nearest.xyz, nearest.w), shaft.half_length > 0.0);
    for (var k = 0u; k < select(1u, 2u, second < 1e29); k++) {
        let along = select(second, nearest.w, k == 0u);
        let gap = shaft_gap(shaft, along);
        let outward = narrow_unit(gap, way_out.xyz);
        let distance = length(gap) - a.radius;
        if distance - lift < margin {
            let point = shaft.centre + shaft.axis * along - outward * (a.radius + 0.5 * distance);
            add_contact(b.centre + b.frame * (point - way_out.xyz * (0.5 * lift)), distance - lift, -(b.frame * outward));
        }
    }
}

// MuJoCo takes a face instead of two edges whose normal has this cosine with the face's ...
const BOX_ALIKE = 0.99;
// ... unless the edges' overlap is less by this share.
const BOX_EDGE_ADVANTAGE = 0.05;

// One of the 15 directions that can separate two boxes, in the frame of the first.
struct Parting {
    normal: vec3f,
    distance: f32,
    a_axis: vec3f,  // of the face or the edge, each in its own box's frame; zero if the other box has the face
    b_axis: vec3f,
}

// One contact between two edges. Otherwise gives the two faces that meet.
fn box_box(a: Solid, b: Solid, margin: f32) -> Overlay {
    let turn = transpose(a.frame) * b.frame;
    let offset = (b.centre - a.centre) * a.frame;
    var face = Parting(vec3f(), -1e30, vec3f(), vec3f());
    var edges = face;
    for (var k = 1u; k < 16u; k++) {
        // First the faces of a, then those of b among the pairs of edges. Axis 3 is the zero vector.
        let a_axis = unit_axis((k + 3u) % 4u);
        let b_axis = unit_axis((k / 4u + 3u) % 4u);
        let is_face = k < 4u || k % 4u == 0u;
        let across = select(cross(a_axis, turn * b_axis), a_axis + turn * b_axis, is_face);
        let normal = direction_of(across) * select(1.0, -1.0, dot(across, offset) < 0.0);
        let distance = dot(normal, offset) - dot(abs(normal), a.size) - dot(abs(normal * turn), b.size);
        // Rounding must not choose between parallel faces.
        if is_face && distance > face.distance + 1e-7 * largest(abs(offset)) {
            face = Parting(normal, distance, a_axis, b_axis);
        }
        if !is_face && dot(across, across) > 1e-7 && distance > edges.distance {
            edges = Parting(normal, distance, a_axis, b_axis);
        }
    }
    if max(face.distance, edges.distance) >= margin {
        return Overlay();
    }

    let alike = abs(dot(face.normal, edges.normal)) > BOX_ALIKE;
    let handicap = select(0.0, BOX_EDGE_ADVANTAGE * abs(face.distance), alike) + 2e-7 * largest(abs(offset));
    if edges.distance > face.distance + handicap {
        let on_a = signs(edges.normal) * a.size * (1.0 - edges.a_axis);
        let on_b = offset - turn * (signs(edges.normal * turn) * b.size * (1.0 - edges.b_axis));
        let b_edge = turn * edges.b_axis;
        let across = cross(edges.a_axis, b_edge);
        let limits = vec2f(dot(a.size, edges.a_axis), dot(b.size, edges.b_axis));
        var along_a = clamp(dot(cross(on_b - on_a, b_edge), across) / dot(across, across), -limits.x, limits.x);
        let along_b = clamp(dot(on_a + edges.a_axis * along_a - on_b, b_edge), -limits.y, limits.y);
        along_a = clamp(dot(on_b + b_edge * along_b - on_a, edges.a_axis), -limits.x, limits.x);
        let middle = 0.5 * (on_a + edges.a_axis * along_a + on_b + b_edge * along_b);
        add_contact(a.centre + a.frame * middle, edges.distance, a.frame * edges.normal);
        return Overlay();
    }

    let base_is_b = any(face.b_axis != vec3f());
    let base = either(a, b, base_is_b);
    let other = either(b, a, base_is_b);
    let normal = a.frame * select(face.normal, -face.normal, base_is_b);
    let facing = -normal * other.frame;
    let most = abs(facing) == vec3f(largest(abs(facing)));
    let other_axis = unit_axis(select(select(2u, 1u, most.y), 0u, most.x));
    return Overlay(
        Outline(4u, cube_face(base, (face.a_axis + face.b_axis) * signs(normal * base.frame)), normal, vec3f(), vec3f()),
        Outline(4u, cube_face(other, other_axis * signs(facing)), vec3f(), vec3f(), vec3f()),
        base_is_b,
        normal,
    );
}
