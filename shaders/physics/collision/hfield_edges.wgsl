// The search may leave a prism through a wall that it shares with the next. MuJoCo moves such a contact to a face on
// the field's surface, or drops it, and so does this. It needs prism.wgsl and multicontact.wgsl.

// What becomes of a contact, from best to worst.
const STANDS = 0u;
const MOVES = 1u;
const MOVES_IF_OVER_FACE = 2u;  // The next prism has the same contact, so this one needs a reason of its own.

const SAME_DIRECTION = 0.99999;
const SEAM_SLACK = 1e-5;
const DEEPEST_MOVE = 7.0;  // in depths of the contact as found

// For a normal that leans from the top's over the edge from vertex k.
fn fate_over_edge(k: u32, normal: vec3f) -> u32 {
    if (prism_outside & (4u << k)) != 0u {
        return STANDS;
    }
    let start = prism[3u + k];
    let edge = prism[3u + (k + 1u) % 3u] - start;
    let beyond = direction_of(cross(sample_point(sample_behind(k)) - start, edge));
    if dot(beyond, direction_of(cross(edge, prism[6]))) > SEAM_SLACK {  // a ridge
        return select(STANDS, MOVES, dot(normal, direction_of(cross(edge, beyond))) > SEAM_SLACK);
    }
    return select(MOVES, MOVES_IF_OVER_FACE, dot(beyond, prism[6]) > SAME_DIRECTION);
}

// The set of faces that have all of a set of vertices.
fn faces_with(vertices: u32) -> u32 {
    let walls = select(vec3u(), vec3u(4u, 8u, 16u), (vec3u(vertices) & vec3u(0x24u, 0x09u, 0x12u)) == vec3u());
    return select(0u, TOP, (vertices & 7u) == 0u) | select(0u, FOOT, vertices < 8u) | walls.x | walls.y | walls.z;
}

// For a contact on the vertex, edge or face that has this set of vertices.
fn fate_of(vertices: u32, normal: vec3f) -> u32 {
    let faces = faces_with(vertices);
    var facing = 0u;
    for (var rest = faces & prism_outside; rest != 0u; rest &= rest - 1u) {
        let cosine = dot(prism[6u + firstTrailingBit(rest)], normal);
        if cosine >= SAME_DIRECTION {
            return STANDS;
        }
        facing |= u32(cosine > SEAM_SLACK) << firstTrailingBit(rest);
    }
    if countOneBits(faces) == 2u && (faces & ~prism_outside) == 0u {
        return STANDS;
    }
    if countOneBits(faces) < 2u {
        return MOVES;
    }
    var leans = false;
    var fate = STANDS;
    for (var rest = faces >> 2u; rest != 0u && (facing & (TOP | FOOT)) != 0u; rest &= rest - 1u) {
        let k = firstTrailingBit(rest);
        let edge = prism[3u + (k + 1u) % 3u] - prism[3u + k];
        let on_top = (facing & TOP) != 0u;
        if dot(normal, direction_of(cross(edge, select(vec3f(0.0, 0.0, 1.0), prism[6], on_top)))) > SEAM_SLACK {
            leans = true;
            let over_edge = fate_over_edge(k, normal);
            fate = max(fate, select(MOVES_IF_OVER_FACE, over_edge, on_top || (prism_outside & (4u << k)) != 0u));
        }
    }
    if leans && fate == STANDS {
        return STANDS;
    }
    if fate == MOVES_IF_OVER_FACE || facing <= (TOP | FOOT) {
        return max(fate, MOVES);
    }
    // It faces out of the field's side, where only a corner of the field may turn it sideways.
    let at = prism_sample(firstTrailingBit(vertices));
    let is_corner = all((at == vec2i()) | (at == field.cells));
    let sideways = abs(cross(normal, prism[8u + firstTrailingBit(facing >> 2u)]).z) > SEAM_SLACK;
    return select(STANDS, MOVES_IF_OVER_FACE, sideways && !is_corner);
}

fn face_vertex(face: u32, k: u32) -> vec3f {
    return prism[(face_corner(face, k % face_corner_count(face)) - field.hull) / PRISM_VERTEX_WORDS];
}

// A solid, grown by half the margin, beside one face of the prism.
struct Beside {
    normal: vec3f,
    corner: vec3f,
    middle: vec3f,  // of the face
    highest: vec3f,
    lowest: Extreme,
    leaning: vec3f,  // the lowest point in a direction that leans towards the middle
    inward: vec3f,  // along the face, from the lowest point to the middle
    is_over: vec3<bool>,  // whether the face is under the lowest point, the witness and the solid's centre
}

fn beside_face(b: Solid, k: u32, witness: vec3f, margin: f32) -> Beside {
    let face = prism_face(k);
    let corners = face_corner_count(face);
    var beside = Beside();
    beside.normal = prism[6u + k];
    beside.corner = face_vertex(face, 0u);
    for (var j = 0u; j < corners; j++) {
        beside.middle += face_vertex(face, j) / f32(corners);
    }
    var direction = beside.normal;
    for (var j = 0u; j < 3u + (b.kind >> 8u); j++) {  // See `probe`.
        var found = extreme(b, direction);
        found.point += direction * (b.radius + 0.5 * margin);
        beside.leaning = found.point;
        if j == 0u {
            beside.highest = found.point;
        } else if j == 1u {
            beside.lowest = found;
            beside.inward = cross(beside.normal, cross(beside.middle - found.point, beside.normal));
        }
        direction = direction_of(0.25 * direction_of(beside.inward) - beside.normal);
    }
    beside.is_over = vec3(true);
    for (var j = 0u; j < corners; j++) {
        let start = face_vertex(face, j);
        let outward = direction_of(cross(face_vertex(face, j + 1u) - start, beside.normal));
        beside.is_over &= outward * mat3x3f(beside.lowest.point - start, witness - start, -start) <= vec3f(SEAM_SLACK);
    }
    return beside;
}

// The point at which a moved contact lies, and in w its distance from the margin, which is negative if there is one.
fn point_on_face(beside: Beside, fate: u32, found: Meeting, margin: f32) -> vec4f {
    let up = beside.normal;
    let level = dot(beside.corner, up) + 0.5 * margin;
    let slack = margin + SEAM_SLACK;
    let half_depth = found.normal * (0.5 * (margin - found.distance));
    let lowest = beside.lowest.point;
    let distance = dot(lowest, up) - level;
    if distance >= 0.0 || dot(beside.highest, up) < level - SEAM_SLACK {
        return vec4f();
    }
    if beside.is_over.x && dot(lowest - found.position - half_depth, found.normal) <= slack {
        return vec4f(lowest, distance);
    }
    if fate == MOVES_IF_OVER_FACE || -distance > DEEPEST_MOVE * (margin - found.distance) + slack {
        return vec4f();
    }
    var point = found.position - half_depth;
    var placed = point;
    if !beside.is_over.y {
        // Follow the solid's underside to the middle of the face.
        let way = length(beside.inward);
        let advance = dot(beside.leaning - lowest, direction_of(beside.inward));
        if advance <= 0.0 || way > advance + SEAM_SLACK {
            return vec4f();
        }
        point = mix(lowest, beside.leaning, min(way / advance, 1.0));
        placed = beside.middle + up * dot(point - beside.middle, up);
    }
    return select(vec4f(placed, dot(point, up) - level), vec4f(), dot(point, up) > slack);
}

// The contact on the surface for one that the search found at these vertices of the prism. The solid is at the origin.
fn on_surface(b: Solid, ids: vec3u, found: Meeting, margin: f32) -> Surfaced {
    let vertices = prism_vertices(ids);
    let fate = fate_of(vertices, found.normal);
    var result = Surfaced(found, fate != STANDS, vec3u(), 0u);
    var faces = select(select(prism_outside, FOOT, vertices < 8u), TOP, (vertices & 7u) == 0u);
    var best = -1e30;
    let witness = found.position - found.normal * (0.5 * (margin - found.distance));
    for (faces *= u32(result.is_hidden); faces != 0u; faces &= faces - 1u) {
        let k = firstTrailingBit(faces);
        let beside = beside_face(b, k, witness, margin);
        var point = point_on_face(beside, fate, found, margin);
        var rank = point.w;
        if k == 0u && point.w >= 0.0 && is_buried(beside, fate, margin) {
            point = vec4f(beside.lowest.point, dot(beside.lowest.point - beside.corner, beside.normal) - 0.5 * margin);
            rank = -1e29;
        }
        if point.w < 0.0 && rank > best {
            best = rank;
            let face = prism_face(k);
            let meeting = Meeting(point.xyz - beside.normal * (0.5 * point.w), point.w + margin, beside.normal);
            let corners = vec3u(face_corner(face, 0u), face_corner(face, 1u), face_corner(face, 2u));
            result = Surfaced(meeting, false, corners, beside.lowest.id);
        }
    }
    return result;
}

// Whether the solid's centre is inside the prism, so that it must leave by the top if by no other face.
fn is_buried(top: Beside, fate: u32, margin: f32) -> bool {
    let slack = margin + SEAM_SLACK;
    let whole = dot(top.highest - top.corner, top.normal) < 0.5 * margin - SEAM_SLACK;
    let below = select(-dot(top.corner, top.normal) <= slack, whole, fate == MOVES_IF_OVER_FACE);
    return below && prism[0].z <= slack && top.is_over.z;
}
