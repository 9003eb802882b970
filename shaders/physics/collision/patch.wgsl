// Several contacts where a face meets a face or an edge: one outline is clipped to the other. It needs solid.wgsl.

// A face of a hull, a cap of a cylinder, or a segment.
struct Outline {
    corners: u32,  // 2 for a segment, 0 for nothing
    face: u32,  // of a hull; for a cylinder, the id of the end
    normal: vec3f,
    start: vec3f,  // of a segment
    end: vec3f,
}

// `other` lies on `base`, which is a face.
struct Overlay {
    base: Outline,
    other: Outline,
    base_is_b: bool,
    normal: vec3f,  // of the contacts, out of the base
}

// A ring that holds a polygon while it is clipped. convex.wgsl keeps its vertices here before that.
var<private> points: array<vec4f, POINTS>;
var<private> ring_start: u32;

const CAP_CORNERS = 16u;  // MuJoCo's stand-in for a circle
const MOST_CORNERS = POINTS / 2u;  // A face with more is thinned out before it is clipped.
const CLIP_SLACK = 1e-6;  // A corner this near to an edge, in lengths of that edge, is on it.

fn ring_point(k: u32) -> vec3f {
    return points[(ring_start + k) % POINTS].xyz;
}

fn set_ring_point(k: u32, point: vec3f) {
    points[(ring_start + k) % POINTS] = vec4f(point, 0.0);
}

// Corners run clockwise, seen from outside.
fn outline_corner(solid: Solid, outline: Outline, k: u32) -> vec3f {
    if is_hull(solid) {
        return solid.centre + hull_offset(solid, face_corner(outline.face, outline.corners - 1u - k));
    }
    var turn = vec2f(1.0, 0.0);
    turn = select(turn, vec2f(0.92387953, 0.38268343), k % 4u == 1u);
    turn = select(turn, vec2f(0.70710678, 0.70710678), k % 4u == 2u);
    turn = select(turn, vec2f(0.38268343, 0.92387953), k % 4u == 3u);
    turn = select(turn, vec2f(-turn.y, turn.x), (k & 4u) != 0u);
    turn = select(turn, -turn, (k & 8u) != 0u);
    let up = select(1.0, -1.0, outline.face != 0u);
    return solid.centre + solid.frame * (vec3f(turn.x, -up * turn.y, up) * solid.size);
}

// Keeps the part of the ring's polygon on the inner side of a plane, and gives its number of corners.
fn clip_polygon(count: u32, origin: vec3f, inward: vec3f, slack: f32) -> u32 {
    let first = ring_point(0u);
    var previous = first;
    var kept = 0u;
    for (var k = 1u; k <= count; k++) {
        let next = select(ring_point(k), first, k == count);
        let before = dot(previous - origin, inward);
        let after = dot(next - origin, inward);
        // The result follows the polygon round the ring, and must not catch up with what is still to be read.
        let room = min(POINTS - count + k, POINTS - 2u);
        if min(before, after) < -slack && max(before, after) > slack && kept < room {
            set_ring_point(count + kept, mix(previous, next, before / (before - after)));
            kept += 1u;
        }
        if after >= -slack && kept < room {
            set_ring_point(count + kept, next);
            kept += 1u;
        }
        previous = next;
    }
    ring_start += count;
    return kept;
}

fn clip_segment(origin: vec3f, inward: vec3f, slack: f32) -> u32 {
    let before = dot(ring_point(0u) - origin, inward);
    let after = dot(ring_point(1u) - origin, inward);
    if max(before, after) < -slack {
        return 0u;
    }
    if min(before, after) < -slack {
        let share = saturate(abs(before) / max(abs(before - after), 1e-30));
        set_ring_point(u32(after < before), mix(ring_point(0u), ring_point(1u), share));
    }
    return 2u;
}

fn ring_area(quad: vec4u, count: u32) -> f32 {
    let at = quad % count;
    return length(cross(ring_point(at.x) - ring_point(at.z), ring_point(at.y) - ring_point(at.w)));
}

// MuJoCo's greedy search for a large quadrilateral moves one corner at a time, for as long as that gains area:
// the fourth, and after each of its moves the third and then the second. This is the corner to try next, or 0.
fn next_to_move(corner: u32, moved: bool) -> u32 {
    if moved {
        return min(corner, 2u);
    }
    return select(select(3u, 1u, corner == 2u), 0u, corner == 3u);
}

// Regular polygons have many equal areas, and rounding must not choose among them.
fn gains_area(area: f32, best: f32) -> bool {
    return area > best * 1.000002;
}

// Four of the ring's corners that span a large area, by that search from each corner in turn.
fn widest_four(count: u32) -> vec4u {
    var quad = vec4u(0u, 1u, 2u, 3u);
    var best = quad;
    var best_area = ring_area(quad, count);
    var corner = 3u;
    for (var tries = 0u; tries < 16u * count && quad.x < count; tries++) {
        let trial = quad + vec4u(vec4u(0u, 1u, 2u, 3u) == vec4u(corner));
        let area = ring_area(trial, count);
        let moved = all(trial.yzw < vec3u(trial.zw, trial.x + count)) && gains_area(area, best_area);
        if moved {
            quad = trial;
            best = trial;
            best_area = area;
        }
        corner = next_to_move(corner, moved);
        if corner == 0u {
            quad = max(quad, quad.x + vec4u(1u, 2u, 3u, 4u));
            corner = 3u;
        }
    }
    return best % count;
}

fn either(a: Solid, b: Solid, second: bool) -> Solid {
    if second {
        return b;
    }
    return a;
}

// A point of a box's face, by its shares of the half sizes along the next axis and the one after that.
fn box_face_point(box: Solid, face: u32, shares: vec2f) -> vec3f {
    let normal = table_vector(face);
    return box.centre + box.frame * ((normal + abs(normal.zxy) * shares.x + abs(normal.yzx) * shares.y) * box.size);
}

// Leaves the overlap of two boxes' faces in the ring, in the order of MuJoCo's contacts, and gives its number of corners.
fn clip_box_faces(base: Solid, other: Solid, overlay: Overlay) -> u32 {
    var count = 4u;
    var shares = vec2f(1.0);
    for (var k = 0u; k < 4u; k++) {
        set_ring_point(k, box_face_point(other, overlay.other.face, shares));
        shares = vec2f(-shares.y, shares.x);
    }
    let normal = abs(table_vector(overlay.base.face));
    for (var k = 0u; k < 4u && count > 0u; k++) {
        let axis = select(normal.zxy, normal.yzx, k >= 2u);
        let outward = base.frame * axis * select(1.0, -1.0, k % 2u == 1u);
        let edge = base.centre + outward * dot(axis, base.size);
        let slack = CLIP_SLACK * 2.0 * dot(1.0 - axis - normal, base.size);
        let first = ring_point(0u);
        count = clip_polygon(count, edge, -outward, slack);
        if dot(first - edge, -outward) >= -slack {  // It has gone to the end.
            ring_start -= 1u;
            set_ring_point(0u, first);
        }
    }
    return count;
}

// The same for any two outlines.
fn clip_outlines(base: Solid, other: Solid, overlay: Overlay) -> u32 {
    let is_segment = overlay.other.corners == 2u;
    var count = min(overlay.other.corners, MOST_CORNERS);
    if is_segment {
        set_ring_point(0u, overlay.other.start);
        set_ring_point(1u, overlay.other.end);
    } else {
        for (var k = 0u; k < count; k++) {
            set_ring_point(k, outline_corner(other, overlay.other, k * overlay.other.corners / count));
        }
    }

    var corner = outline_corner(base, overlay.base, 0u);
    for (var k = 1u; k <= overlay.base.corners && count > 0u; k++) {
        let next = outline_corner(base, overlay.base, k % overlay.base.corners);
        let inward = cross(next - corner, overlay.base.normal);
        let slack = CLIP_SLACK * dot(inward, inward);
        if is_segment {
            count = clip_segment(corner, inward, slack);
        } else {
            count = clip_polygon(count, corner, inward, slack);
        }
        corner = next;
    }
    return count;
}

// Adds a contact at each corner of the overlap that is within the margin, or at four of them unless both are `boxes`.
fn overlay_contacts(a: Solid, b: Solid, overlay: Overlay, margin: f32, boxes: bool) {
    let base = either(a, b, overlay.base_is_b);
    let other = either(b, a, overlay.base_is_b);
    var count = 0u;
    ring_start = 0u;
    if HAS_BOX_BOX && boxes {
        count = clip_box_faces(base, other, overlay);
    } else if HAS_CONVEX {
        count = clip_outlines(base, other, overlay);
    }

    let up = overlay.base.normal;
    let origin = outline_corner(base, overlay.base, 0u);
    var kept = 0u;
    for (var k = 0u; k < count; k++) {
        let point = ring_point(k);
        if dot(point - origin, up) < margin {
            set_ring_point(kept, point);
            kept += 1u;
        }
    }
    let pruned = HAS_CONVEX && !boxes && kept > 4u;
    var chosen = vec4u();
    if pruned {
        chosen = widest_four(kept);
        kept = 4u;
    }
    for (var k = 0u; k < kept; k++) {
        let point = ring_point(select(k, chosen.x, pruned));
        chosen = chosen.yzwx;
        let height = dot(point - origin, up);
        let distance = height * dot(up, overlay.normal);
        let position = point - up * height + overlay.normal * (0.5 * distance);
        add_contact(position, distance, select(overlay.normal, -overlay.normal, overlay.base_is_b));
    }
}
