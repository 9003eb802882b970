// A height field against a convex shape: the contacts with each prism under it, row by row. It needs prism.wgsl.

// The cells under the shape's bounding box.
struct Patch {
    first: vec2i,
    end: vec2i,
    floor: f32,  // of that box
}

var<private> cells_under: Patch;
var<private> next_number: u32;  // of a prism, counted row by row under the shape
var<private> gathered: array<Meeting, GATHERED>;
var<private> isolation: array<f32, GATHERED>;  // squared distances to the nearest contact chosen
var<private> gathered_count: u32;
var<private> reserve: Meeting;  // the deepest contact inside the field, which counts if there is no other

// Takes the solid to the field's frame, and makes the field one of its prisms.
fn enter_field(a: ptr<function, Solid>, b: ptr<function, Solid>, margin: f32, share: u32) {
    let header = table_vector((*a).hull);
    let cells = vec2i(vec2u(table_word((*a).hull + 3u), table_word((*a).hull + 4u)));
    field = Field(header.xy, header.z, cells, table_word((*a).hull + 5u), (*a).hull + 6u, -(*a).centre * (*a).frame);
    (*b).frame = transpose((*a).frame) * (*b).frame;
    *a = Solid(vec3f(), mat3x3f(unit_axis(0u), unit_axis(1u), unit_axis(2u)), vec3f(1.0), 0.0, PRISM, field.hull);

    var low = vec3f(1e30);
    var high = -low;
    for (var k = 0u; k < 5u + ((*b).kind >> 8u); k++) {  // See `probe`.
        let direction = unit_axis(k % 3u) * select(1.0, -1.0, k < 3u);
        let point = extreme(*b, direction).point + direction * ((*b).radius + margin);
        low = min(low, point);
        high = max(high, point);
    }
    let size = vec2f(cells);
    let first = clamp(floor((low.xy + field.origin.xy) / field.spacing + 0.5 * size), vec2f(), size);
    let end = clamp(ceil((high.xy + field.origin.xy) / field.spacing + 0.5 * size), vec2f(), size);
    // The integers are clamped too, so that a world of NaN neither leaves the table nor walks the whole field.
    cells_under.first = clamp(vec2i(first), vec2i(), cells);
    cells_under.end = min(vec2i(end), min(cells, cells_under.first + i32(WIDEST_PATCH)));
    cells_under.floor = low.z;
    next_number = share;
    gathered_count = 0u;
    reserve.distance = 1e30;
}

// Whether a face of the box about a solid parts it from the prism. A mesh has no such box.
fn clear_of_prism(b: Solid, margin: f32) -> bool {
    var low = vec3f(1e30);
    var high = -low;
    for (var k = 0u; k < 6u; k++) {
        let local = prism[k] * b.frame;
        low = min(low, local);
        high = max(high, local);
    }
    return b.kind != MESH && any(max(low, -high) > b.size + (b.radius + max(margin, 0.0) + 1e-5));
}

// Goes on to the next prism that may touch the solid, if there is one.
fn next_prism(b: Solid, margin: f32, shares: u32) -> bool {
    let size = vec2u(max(cells_under.end - cells_under.first, vec2i()));
    var built = false;
    while !built && next_number < 2u * size.x * size.y {
        let cell = next_number / 2u;
        prism_index = vec3i(cells_under.first + vec2i(vec2u(cell % size.x, cell / size.x)), i32(next_number % 2u));
        built = build_prism(cells_under.floor) && !clear_of_prism(b, margin);
        next_number += shares;
    }
    if gathered_count > select(TERRAIN_CONTACTS, GATHERED - 4u, built) {
        thin_out();
    }
    return built;
}

// Keeps the deepest contact, and then again and again the one farthest from all that it has kept.
fn thin_out() {
    var best = 0u;
    for (var k = 0u; k < gathered_count; k++) {
        best = select(best, k, gathered[k].distance < gathered[best].distance);
        isolation[k] = 1e30;
    }
    for (var kept = 0u; kept < TERRAIN_CONTACTS; kept++) {
        let chosen = gathered[best];
        gathered[best] = gathered[kept];
        isolation[best] = isolation[kept];
        gathered[kept] = chosen;
        best = kept + 1u;
        for (var k = kept + 1u; k < gathered_count; k++) {
            let offset = gathered[k].position - chosen.position;
            isolation[k] = min(isolation[k], dot(offset, offset));
            best = select(best, k, isolation[k] > isolation[best]);
        }
    }
    gathered_count = TERRAIN_CONTACTS;
}

fn hold_in_reserve(meeting: Meeting) {
    if meeting.distance < reserve.distance {
        reserve = meeting;
    }
}

// Of two contacts that are within `nearness` and have much the same normal, the deeper stays.
fn gather(meeting: Meeting, nearness: f32) {
    var at = 0u;
    for (; at < gathered_count; at++) {
        if distance(gathered[at].position, meeting.position) <= nearness && dot(gathered[at].normal, meeting.normal) > 0.99 {
            break;
        }
    }
    if at == gathered_count || meeting.distance < gathered[at].distance {
        gathered[at] = meeting;
    }
    gathered_count = max(gathered_count, at + 1u);
}

// Adds a prism's contacts.
fn gather_manifold(nearness: f32) {
    for (var k = 0u; k < manifold_count; k++) {
        gather(Meeting(manifold[k].xyz, manifold[k].w, manifold_normal), nearness);
    }
}

fn terrain_touch(a: Shape, b: Shape, index: u32) -> Touch {
    var meeting = reserve;
    if index < gathered_count {
        meeting = gathered[index];
    }
    let frame = mat3x3f(a.side, cross(a.axis, a.side), a.axis);
    let normal = frame * meeting.normal;
    if meeting.distance == 1e30 {
        return Touch();
    }
    return Touch(true, index + 1u < gathered_count, b.centre + frame * meeting.position, meeting.distance, normal, narrow_tangent(normal));
}
