// Where a ray enters a shape, in the shape's own frame, and the normal there.
//
// As in OpenGL, only front faces count, so a camera inside a shape sees out of it.
// The kernel declares `geometry`, which geometry.py fills.

const PLANE = 0u;
const HFIELD = 1u;
const SPHERE = 2u;
const CAPSULE = 3u;
const ELLIPSOID = 4u;
const CYLINDER = 5u;
const BOX = 6u;
const MESH = 7u;

const MISSED = 1e30;
const TINY = 1e-15;

const LEAF = 0x80000000u;  // marks the address of a triangle
const SEAM = 1e-4;  // Triangles overlap by this share of their size, so that rounding opens no gaps.

struct Ray {
    start: vec3f,
    direction: vec3f,  // of any length, which is the unit of distances along it
}

struct Entry {
    distance: f32,
    triangle: u32,
}

// A span holds the distances at which a line enters and leaves. For a miss, the first is the larger.
const NO_SPAN = vec2f(MISSED, -MISSED);

fn entering(span: vec2f) -> f32 {
    return select(MISSED, span.x, span.x <= span.y);
}

fn overlap(a: vec2f, b: vec2f) -> vec2f {
    return vec2f(max(a.x, b.x), min(a.y, b.y));
}

fn rates_of(direction: vec3f) -> vec3f {
    return 1.0 / select(direction, vec3f(TINY), abs(direction) < vec3f(TINY));
}

fn box_span(start: vec3f, rates: vec3f, low: vec3f, high: vec3f) -> vec2f {
    let a = (low - start) * rates;
    let b = (high - start) * rates;
    let enter = min(a, b);
    let leave = max(a, b);
    return vec2f(max(enter.x, max(enter.y, enter.z)), min(leave.x, min(leave.y, leave.z)));
}

// Within 1 of the origin. Working from the nearest point keeps float32 accurate far from a small shape.
fn ball_span(start: vec3f, direction: vec3f) -> vec2f {
    let rate = 1.0 / max(dot(direction, direction), TINY);
    let nearest = -dot(start, direction) * rate;
    let point = start + direction * nearest;
    let room = 1.0 - dot(point, point);
    let half = sqrt(max(room, 0.0) * rate);
    return select(vec2f(nearest - half, nearest + half), NO_SPAN, room < 0.0);
}

fn plane_entry(ray: Ray, size: vec2f) -> f32 {
    let distance = ray.start.z / max(-ray.direction.z, TINY);
    let outside = (abs(ray.start.xy + ray.direction.xy * distance) > size) & (size > vec2f(0.0));
    return select(distance, MISSED, ray.direction.z > -TINY || any(outside));
}

fn rod_entry(ray: Ray, radius: f32, half: f32, rounded: bool) -> f32 {
    let start = ray.start / radius;
    let direction = ray.direction / radius;
    let end = half / radius;
    let tube = ball_span(vec3f(start.xy, 0.0), vec3f(direction.xy, 0.0));
    if tube.x > tube.y {
        return MISSED;
    }
    if rounded {  // The ball that is level with the entry into the endless tube is the one that the ray meets.
        let level = clamp(start.z + direction.z * tube.x, -end, end);
        return select(entering(ball_span(start - vec3f(0.0, 0.0, level), direction)), tube.x, abs(level) < end);
    }
    let ends = (vec2f(-end, end) - start.z) * rates_of(direction).z;
    return entering(overlap(tube, vec2f(min(ends.x, ends.y), max(ends.x, ends.y))));
}

fn geometry_point(address: u32) -> vec3f {
    return bitcast<vec3f>(geometry[address].xyz);
}

// The weights of a triangle's second and third corners, and the distance.
fn triangle_entry(ray: Ray, address: u32) -> vec3f {
    let corner = geometry_point(address);
    let first = geometry_point(address + 1u);
    let second = geometry_point(address + 2u);
    let normal = cross(first, second);
    let facing = -dot(ray.direction, normal);
    let offset = ray.start - corner;
    let moment = cross(offset, ray.direction);
    let found = vec3f(dot(second, moment), -dot(first, moment), dot(offset, normal)) / max(facing, 1e-30);
    let inside = facing > 1e-30 && min(found.x, found.y) >= -SEAM && found.x + found.y <= 1.0 + SEAM;
    return vec3f(found.xy, select(MISSED, found.z, inside));
}

// Each node names the one to visit when it is done with, so the walk needs no stack and meets no node twice.
fn mesh_entry(ray: Ray, root: u32, near: f32, far: f32) -> Entry {
    let rates = rates_of(ray.direction);
    var nearest = Entry(far, 0u);
    var node = root;
    while node != 0u {
        let address = node & ~LEAF;
        let head = geometry[address];
        var next = head.w;
        if node >= LEAF {
            let distance = triangle_entry(ray, address).z;
            if distance > near && distance < nearest.distance {
                nearest = Entry(distance, address);
            }
        } else {
            let tail = geometry[address + 1u];
            let box = box_span(ray.start, rates, bitcast<vec3f>(head.xyz), bitcast<vec3f>(tail.xyz));
            next = select(next, tail.w, max(box.x, near) <= min(box.y, nearest.distance));
        }
        node = next;
    }
    return Entry(select(nearest.distance, MISSED, nearest.triangle == 0u), nearest.triangle);
}

// The slopes and the height of a height field at a point, which is measured in cells from its corner.
fn terrain(field: u32, cells: vec2u, point: vec2f) -> vec3f {
    let cell = min(vec2u(max(point, vec2f(0.0))), cells - 1u);
    let corners = bitcast<vec4f>(geometry[field + 1u + cell.y * cells.x + cell.x]);
    let within = point - vec2f(cell);
    let slopes = select(corners.wz - corners.zx, corners.yw - corners.xy, within.x >= within.y);
    return vec3f(slopes, corners.x + dot(slopes, within));
}

// The ray's height above the ground is linear between the lines of the grid and its diagonals.
fn hfield_entry(ray: Ray, field: u32, size: vec3f, near: f32, far: f32) -> f32 {
    let cells = geometry[field].xy;
    let low = vec3f(-size.xy, -bitcast<f32>(geometry[field].z));
    let box = box_span(ray.start, rates_of(ray.direction), low, vec3f(size.xy, size.z * 1.001));
    let span = overlap(box, vec2f(near, far));
    if span.x > span.y {
        return MISSED;
    }
    let per_metre = vec3f(vec2f(cells) * 0.5 / size.xy, 1.0);
    let start = (ray.start + ray.direction * span.x + vec3f(size.xy, 0.0)) * per_metre;
    let direction = ray.direction * per_metre;
    var clearance = start.z - terrain(field, cells, start.xy).z;
    if clearance <= 0.0 && box.x > near {
        return box.x;
    }
    let lines = vec3f(start.xy, start.x - start.y);
    let rates = rates_of(vec3f(direction.xy, direction.x - direction.y));
    var crossings = (floor(lines) + step(vec3f(0.0), rates) - lines) * rates;
    var before = 0.0;
    for (var k = 0u; k < 2u * (cells.x + cells.y) + 4u && before < span.y - span.x; k++) {
        let after = min(min(crossings.x, crossings.y), min(crossings.z, span.y - span.x));
        let point = start + direction * after;
        let left = point.z - terrain(field, cells, point.xy).z;
        if clearance > 0.0 && left <= 0.0 {
            return span.x + mix(before, after, clearance / (clearance - left));
        }
        crossings += select(vec3f(0.0), abs(rates), crossings <= vec3f(after));
        before = after;
        clearance = left;
    }
    return MISSED;
}

// How far a ray is from its nearest point to the shape's origin. From there, float32 resolves triangles best.
fn approach(ray: Ray) -> f32 {
    return -dot(ray.start, ray.direction) / dot(ray.direction, ray.direction);
}

// An entry outside `near` and `far` may or may not be reported.
fn shape_entry(k: u32, ray: Ray, near: f32, far: f32) -> Entry {
    let kind = shapes[k].kind;
    let size = size_of(k);
    if kind == PLANE {
        return Entry(plane_entry(ray, size.xy), 0u);
    } else if kind == CAPSULE || kind == CYLINDER {
        return Entry(rod_entry(ray, size.x, size.z, kind == CAPSULE), 0u);
    } else if kind == BOX {
        return Entry(entering(box_span(ray.start, rates_of(ray.direction), -size, size)), 0u);
    } else if TRIANGLES && kind == HFIELD {
        return Entry(hfield_entry(ray, shapes[k].data, size, near, far), 0u);
    } else if TRIANGLES && kind == MESH {
        let skipped = approach(ray);
        let close = Ray(ray.start + ray.direction * skipped, ray.direction);
        let entry = mesh_entry(close, shapes[k].data, near - skipped, far - skipped);
        return Entry(entry.distance + skipped, entry.triangle);
    }
    return Entry(entering(ball_span(ray.start / size, ray.direction / size)), 0u);
}

// The axis along which `reach` is largest, with the sign of `point`.
fn face_of(point: vec3f, reach: vec3f) -> vec3f {
    return sign(point) * step(vec3f(max(reach.x, max(reach.y, reach.z))), reach);
}

// Of any length. A mesh has its own at each corner.
fn shape_normal(k: u32, point: vec3f) -> vec3f {
    let kind = shapes[k].kind;
    let size = size_of(k);
    if kind == PLANE {
        return vec3f(0.0, 0.0, 1.0);
    } else if kind == CAPSULE {
        return vec3f(point.xy, point.z - clamp(point.z, -size.z, size.z));
    } else if kind == CYLINDER {
        let on_cap = abs(point.z) - size.z > length(point.xy) - size.x;
        return select(vec3f(point.xy, 0.0), vec3f(0.0, 0.0, point.z), on_cap);
    } else if kind == BOX {
        return face_of(point, abs(point) - size);
    } else if TRIANGLES && kind == HFIELD {
        let field = shapes[k].data;
        let per_metre = vec2f(geometry[field].xy) * 0.5 / size.xy;
        let ground = terrain(field, geometry[field].xy, (point.xy + size.xy) * per_metre);
        let reach = vec3f(abs(point.xy) - size.xy, max(point.z - ground.z, -point.z - bitcast<f32>(geometry[field].z)));
        if point.z - ground.z >= max(reach.x, max(reach.y, reach.z)) {
            return vec3f(-ground.xy * per_metre, 1.0);
        }
        return face_of(vec3f(point.xy, -1.0), reach);
    }
    return point / (size * size);
}

fn corner_weights(ray: Ray, triangle: u32) -> vec3f {
    let found = triangle_entry(Ray(ray.start + ray.direction * approach(ray), ray.direction), triangle);
    return vec3f(1.0 - found.x - found.y, found.xy);
}

fn triangle_normal(triangle: u32, weights: vec3f) -> vec3f {
    let packed = geometry[triangle + 3u];
    return mat3x3f(unpack4x8snorm(packed.x).xyz, unpack4x8snorm(packed.y).xyz, unpack4x8snorm(packed.z).xyz) * weights;
}

fn triangle_coordinates(triangle: u32, weights: vec3f) -> vec2f {
    return vec2f(dot(geometry_point(triangle + 4u), weights), dot(geometry_point(triangle + 5u), weights));
}
