// Contacts of two convex shapes, from the vertices, edges or faces at which convex.wgsl finds them nearest.

// MuJoCo lays a face on a face, or an edge on a face, within about 5 degrees.
const ALIGNED_COSINE = 0.996;
const ALIGNED_SINE = 0.0888;
const POLISHING_STEPS = 4u;

struct Feature {
    count: u32,  // of distinct ids: 1 for a vertex, an end or a curved surface, 2 for an edge, 3 for a face
    ids: vec3u,
    point: vec3f,
    edge: vec3f,  // a unit vector, if the count is 2
}

fn feature_of(solid: Solid, ids: vec3u, point: vec3f) -> Feature {
    var feature = Feature(1u, ids, point, solid.frame[2]);
    if solid.kind == ELLIPSOID || all(ids == ids.xxx) {
        return feature;
    }
    feature.count = select(2u, 3u, all(ids != ids.yzx));
    feature.ids.y = select(ids.y, ids.z, ids.x == ids.y);
    if is_hull(solid) {
        feature.edge = solid.frame * direction_of((hull_vector(solid, feature.ids.y) - hull_vector(solid, ids.x)) * solid.size);
    }
    return feature;
}

// The normal, of either sign, of a feature that is a face or a cap. Otherwise zero.
fn flat_normal(solid: Solid, feature: Feature, normal: vec3f) -> vec3f {
    if HAS_HULLS && feature.count == 3u {
        let p = hull_vector(solid, feature.ids.x) * solid.size;
        let q = hull_vector(solid, feature.ids.y) * solid.size;
        return solid.frame * direction_of(triangle_normal(p, q, hull_vector(solid, feature.ids.z) * solid.size));
    }
    let tilt = cross(normal, solid.frame[2]);
    return select(vec3f(), solid.frame[2], solid.kind == CYLINDER && dot(tilt, tilt) < 1e-5);
}

// How fast the extreme point moves as the direction turns from `normal` towards `turn`.
fn extreme_rate(solid: Solid, normal: vec3f, turn: vec3f) -> vec3f {
    let size = solid.size * vec3f(1.0, 1.0, f32(solid.kind == ELLIPSOID)) * f32(is_curved(solid));
    let stretched = (normal * solid.frame) * size;
    let unit = direction_of(stretched);
    let change = (turn * solid.frame) * size;
    return solid.frame * ((change - unit * dot(unit, change)) * size) / max(length(stretched), 1e-12);
}

struct Meeting {
    position: vec3f,
    distance: f32,
    normal: vec3f,
}

// A contact with a prism, after hfield_edges.wgsl has judged it.
struct Surfaced {
    meeting: Meeting,
    is_hidden: bool,  // inside the height field
    face: vec3u,  // three vertices of the face that it was moved to, or zero
    id: u32,  // of the other solid's point there
}

// The overlap is so flat about its least value that the searches leave a curved shape's normal 1e-3 out. A face or two
// edges give the normal outright, and Newton's method gives the rest. The result stands if it overlaps no more.
fn polished(a: Solid, b: Solid, on_a: Feature, on_b: Feature, rough: Meeting) -> Meeting {
    let flat_a = flat_normal(a, on_a, rough.normal);
    let flat_b = flat_normal(b, on_b, rough.normal);
    let errors = vec2f(length(cross(flat_a, rough.normal)), length(cross(flat_b, rough.normal)));
    let b_is_flat = any(flat_b != vec3f()) && (all(flat_a == vec3f()) || errors.y < errors.x);
    let a_is_flat = any(flat_a != vec3f()) && !b_is_flat;
    let across = cross(on_a.edge, on_b.edge);
    let crossed = on_a.count == 2u && on_b.count == 2u && dot(across, across) > NARROW_PARALLEL;
    let pinned = select(select(direction_of(across) * f32(crossed), flat_a, a_is_flat), flat_b, b_is_flat);
    let is_pinned = crossed || a_is_flat || b_is_flat;
    let edge = select(on_b.edge * f32(on_b.count == 2u), on_a.edge, on_a.count == 2u);
    let has_edge = on_a.count == 2u || on_b.count == 2u;

    var normal = rough.normal;
    var found = Probe();
    var allowed = 0.0;
    var rough_overlap = 0.0;
    // Points are measured from b's centre. If b is small, they are far smaller than the terms that give one of a.
    let rounding = select(0.0, 4e-7 * largest(abs(a.centre)), a.kind <= CYLINDER && (is_curved(a) || is_curved(b)));
    let steps = select(2u, 2u + POLISHING_STEPS, !is_pinned && (is_curved(a) || is_curved(b)));
    for (var k = 0u; k < steps; k++) {
        if k == 1u {
            // Newton's normal is some roundings out, which a long face beside the feature turns into overlap.
            rough_overlap = found.overlap;
            allowed = found.overlap + found.tolerance * select(1.0, 8.0, steps > 2u) + rounding;
            normal = select(direction_of(normal - edge * dot(edge, normal)), pinned * sign(dot(pinned, normal)), is_pinned);
        } else if k > 1u {
            let u = select(narrow_tangent(normal), cross(normal, edge), has_edge);
            let v = cross(normal, u);
            let rate_u = extreme_rate(a, normal, u) + extreme_rate(b, normal, u);
            let rate_v = extreme_rate(a, normal, v) + extreme_rate(b, normal, v);
            let uu = dot(u, rate_u) - found.overlap;
            let uv = select(dot(u, rate_v), 0.0, has_edge);
            let vv = select(dot(v, rate_v) - found.overlap, 1.0, has_edge);
            // A hull keeps its point. Where the normal ends up on one of its faces, the probe may jump to any corner of that.
            let point_b = select(on_b.point, found.on_a.xyz - found.difference.xyz, is_curved(b));
            let difference = select(on_a.point, found.on_a.xyz, is_curved(a)) - point_b;
            let slope = vec2f(dot(u, difference), select(dot(v, difference), 0.0, has_edge));
            let determinant = uu * vv - uv * uv;
            if uu <= 0.0 || determinant <= 1e-20 {
                break;
            }
            let turn = vec2f(vv * slope.x - uv * slope.y, uu * slope.y - uv * slope.x) / determinant;
            normal = direction_of(normal - u * clamp(turn.x, -0.1, 0.1) - v * clamp(turn.y, -0.1, 0.1));
        }
        found = probe(a, b, normal);
    }
    if found.overlap > allowed || dot(normal, rough.normal) < 0.9 {
        return rough;
    }

    let overlap = select(found.overlap, min(found.overlap, rough_overlap), steps > 2u);
    let half_gap = normal * (-0.5 * overlap);
    let from_a = select(on_a.point, found.on_a.xyz, is_curved(a)) + half_gap;
    let from_b = select(on_b.point, found.on_a.xyz - found.difference.xyz, is_curved(b)) - half_gap;
    let a_is_point = on_a.count == 1u && (a.kind != CYLINDER || all(flat_a == vec3f()));
    let b_is_point = on_b.count == 1u && (b.kind != CYLINDER || all(flat_b == vec3f()));
    var position = rough.position;
    if b_is_point && (!a_is_point || is_curved(a)) {
        position = from_b;
    } else if a_is_point {
        position = from_a;
    } else if crossed {
        position = from_a + on_a.edge * (dot(cross(from_b - from_a, on_b.edge), across) / dot(across, across));
    }
    return Meeting(position, -overlap, normal);
}

// The faces at a feature. Those of a hull's vertex are in the table, and the others here.
struct Adjoining {
    count: u32,
    faces: vec2u,
}

// MuJoCo merges faces that are almost level, and may leave several with the same corners. It takes the first of them.
fn adjoining_faces(solid: Solid, feature: Feature) -> Adjoining {
    if !is_hull(solid) {
        return Adjoining(u32(solid.kind == CYLINDER && feature.count == 1u), vec2u());
    }
    let count = vertex_face_count(feature.ids.x);
    var found = Adjoining(select(0u, count, feature.count == 1u), vec2u());
    for (var k = 0u; k < count && feature.count > 1u && found.count + feature.count < 4u; k++) {
        let face = vertex_face(feature.ids.x, k);
        var sharing = 1u;
        for (var other = 1u; other < feature.count; other++) {
            let vertex = select(feature.ids.z, feature.ids.y, other == 1u);
            for (var j = 0u; j < vertex_face_count(vertex) && sharing == other; j++) {
                sharing += u32(vertex_face(vertex, j) == face);
            }
        }
        if sharing == feature.count {
            found = Adjoining(found.count + 1u, vec2u(select(found.faces.x, face, found.count == 0u), face));
        }
    }
    return found;
}

fn adjoining_face(solid: Solid, feature: Feature, adjoining: Adjoining, k: u32) -> Outline {
    if !is_hull(solid) {
        return Outline(CAP_CORNERS, feature.ids.x, solid.frame[2] * select(1.0, -1.0, feature.ids.x != 0u), vec3f(), vec3f());
    }
    let face = select(select(adjoining.faces.y, adjoining.faces.x, k == 0u), vertex_face(feature.ids.x, k), feature.count == 1u);
    return Outline(face_corner_count(face), face, solid.frame * hull_vector(solid, face), vec3f(), vec3f());
}

// The first edge at a feature that is level with a face of this normal, or nothing.
fn level_edge(solid: Solid, feature: Feature, up: vec3f) -> Outline {
    if !is_hull(solid) {
        let axis = solid.frame[2];
        let rise = dot(axis, up);
        let middle = solid.centre - select(up * solid.radius, direction_of(up - axis * rise) * solid.size.x, solid.kind == CYLINDER);
        return Outline(2u * u32(abs(rise) < ALIGNED_SINE), 0u, vec3f(), middle - axis * solid.size.z, middle + axis * solid.size.z);
    }
    let start = hull_offset(solid, feature.ids.x);
    for (var k = 0u; k < select(1u, vertex_face_count(feature.ids.x), feature.count == 1u); k++) {
        let end = hull_offset(solid, select(feature.ids.y, vertex_edge(feature.ids.x, k), feature.count == 1u));
        if abs(dot(end - start, up)) < ALIGNED_SINE * length(end - start) {
            return Outline(2u, 0u, vec3f(), solid.centre + start, solid.centre + end);
        }
    }
    return Outline();
}

// The two faces at the features that are most nearly parallel; or else a face and an edge; or nothing.
fn aligned_features(a: Solid, b: Solid, on_a: Feature, on_b: Feature, normal: vec3f) -> Overlay {
    var overlay = Overlay();
    var best = ALIGNED_COSINE;
    let at_a = adjoining_faces(a, on_a);
    let at_b = adjoining_faces(b, on_b);
    for (var i = 0u; i < at_a.count; i++) {
        let base = adjoining_face(a, on_a, at_a, i);
        for (var j = 0u; j < at_b.count && dot(base.normal, normal) > ALIGNED_SINE; j++) {
            let other = adjoining_face(b, on_b, at_b, j);
            if dot(other.normal, normal) < -ALIGNED_SINE && -dot(base.normal, other.normal) > best {
                best = -dot(base.normal, other.normal);
                overlay = Overlay(base, other, false, -other.normal);
            }
        }
    }
    // The edges of the smaller feature are tried first.
    var base_is_b = on_a.count <= on_b.count;
    for (var round = 0u; round < 2u && overlay.base.corners == 0u; round++) {
        let solid = either(a, b, base_is_b);
        var on_base = on_a;
        var on_other = on_b;
        var at_base = at_a;
        if base_is_b {
            at_base = at_b;
            on_base = on_b;
            on_other = on_a;
        }
        for (var i = 0u; i < at_base.count && on_other.count < 3u; i++) {
            let base = adjoining_face(solid, on_base, at_base, i);
            let facing = dot(base.normal, select(normal, -normal, base_is_b));
            if facing > best {
                let edge = level_edge(either(b, a, base_is_b), on_other, base.normal);
                if edge.corners != 0u {
                    best = facing;
                    overlay = Overlay(base, edge, base_is_b, base.normal);
                }
            }
        }
        base_is_b = !base_is_b;
    }
    return overlay;
}

// Adds one contact where the two are nearest, and gives the flat parts that meet there, if any.
fn convex_convex(a: Solid, b: Solid, margin: f32) -> Overlay {
    let reach = a.radius + b.radius + margin;
    let nearest = nearest_points(a, b, reach);
    if nearest.distance >= reach {
        return Overlay();
    }
    let at = nearest.vertices;
    let differences = mat3x4f(points[at.x], points[at.y], points[at.z]);
    let of_a = mat3x4f(points[VERTICES + at.x], points[VERTICES + at.y], points[VERTICES + at.z]);
    let point = (of_a * nearest.weights).xyz;
    let gap = nearest.normal * nearest.distance;
    var on_a = feature_of(a, vec3u(transpose(of_a)[3]), point);
    var on_b = feature_of(b, vec3u(transpose(differences)[3]), point + gap);

    var meeting = polished(a, b, on_a, on_b, Meeting(point + 0.5 * gap, nearest.distance, nearest.normal));
    if meeting.distance >= reach {
        return Overlay();
    }
    meeting.position += meeting.normal * (0.5 * (a.radius - b.radius));
    meeting.distance -= a.radius + b.radius;
    if HAS_TERRAIN && a.kind == PRISM {
        let surfaced = on_surface(b, vec3u(transpose(of_a)[3]), meeting, margin);
        if surfaced.is_hidden {
            hold_in_reserve(meeting);
            return Overlay();
        }
        meeting = surfaced.meeting;
        if surfaced.face.x != 0u {
            on_a = Feature(3u, surfaced.face, vec3f(), vec3f());
            on_b = Feature(1u, vec3u(surfaced.id), vec3f(), vec3f());
        }
    }
    add_contact(meeting.position, meeting.distance, meeting.normal);
    if a.kind == ELLIPSOID || b.kind == ELLIPSOID || a.size.z == 0.0 || b.size.z == 0.0 {
        return Overlay();
    }
    return aligned_features(a, b, on_a, on_b, meeting.normal);
}
