// How any two convex cores are nearest, or most easily parted. It needs solid.wgsl and patch.wgsl.
//
// Both searches work on the set of differences between a point of a and a point of b, which holds the origin if the
// two overlap. While it does not, GJK closes in on its nearest point. If it does, EPA grows a polytope inside it.

// Vertex k is points[k], with b's id in w. Its point of a is points[VERTICES + k], with a's id.
const VERTICES = min(POINTS / 2u, 48u);
const FACES = 2u * VERTICES;
const HORIZON = VERTICES / 2u + 3u;
const GJK_STEPS = 40u;

// A face is three vertices, a byte each, anticlockwise from outside. The horizon's edges follow, with two vertices each.
var<private> polytope: array<u32, FACES + HORIZON>;
var<private> planes: array<vec4f, FACES>;  // each face's normal, and its distance from the origin if it has an area

// Directions in a's frame: one that is likely to part the two, or zero; and the one that the search found to do so.
// The first only saves time. Whatever it is, the result stays the same.
var<private> likely_parting: vec3f;
var<private> found_parting: vec3f;
const PARTING_SLACK = 1e-5;

// The point of a simplex that is nearest to the origin.
struct Nearest {
    vertices: vec3u,  // repeated, if there are fewer than three
    weights: vec3f,
    normal: vec3f,  // from a to b
    distance: f32,  // negative in overlap
}

struct Probe {
    difference: vec4f,
    on_a: vec4f,
    overlap: f32,  // along the direction probed
    tolerance: f32,
}

fn is_curved(solid: Solid) -> bool {
    return solid.kind == ELLIPSOID || solid.kind == CYLINDER;
}

fn probe(a: Solid, b: Solid, direction: vec3f) -> Probe {
    let sides = 2u + (a.kind >> 8u);  // Always 2. A compiler that knew it would copy the code for a hull twice.
    var on_a = Extreme();
    var on_b = Extreme();
    for (var side = 0u; side < sides; side++) {
        on_a = on_b;
        on_b = extreme(either(a, b, side == 1u), select(direction, -direction, side == 1u));
    }
    let difference = on_a.point - on_b.point;
    let tolerance = select(2e-7, 4e-7, is_curved(a) || is_curved(b)) * largest(max(abs(on_a.point), abs(on_b.point)));
    return Probe(vec4f(difference, f32(on_b.id)), vec4f(on_a.point, f32(on_a.id)), dot(difference, direction), tolerance);
}

fn is_known(found: Probe, count: u32) -> bool {
    var known = false;
    for (var k = 0u; k < count; k++) {
        known |= largest(abs(points[k].xyz - found.difference.xyz)) <= found.tolerance;
    }
    return known;
}

fn set_vertex(k: u32, found: Probe) {
    points[k] = found.difference;
    points[VERTICES + k] = found.on_a;
}

fn nearest_on_edge(i: u32, j: u32) -> Nearest {
    let start = points[i].xyz;
    let edge = points[j].xyz - start;
    let inverse_square = 1.0 / max(dot(edge, edge), 1e-30);
    let share = saturate(-dot(start, edge) * inverse_square);
    var point = start + edge * share;
    if share > 0.0 && share < 1.0 {
        point = cross(edge, cross(point, edge)) * inverse_square;  // drops the rounding error along the edge
    }
    let ends = vec2u(select(i, j, share == 1.0), select(j, i, share == 0.0));
    return Nearest(ends.xyy, vec3f(1.0 - share, share, 0.0), -direction_of(point), length(point));
}

// The normal of a triangle, times twice its area. Its two shortest sides give that most precisely.
fn triangle_normal(p: vec3f, q: vec3f, r: vec3f) -> vec3f {
    let squares = vec3f(dot(q - p, q - p), dot(r - q, r - q), dot(p - r, p - r));
    let longest = squares == vec3f(largest(squares));
    let first = select(select(q - p, p - r, longest.y), r - q, longest.x);
    let second = select(select(r - q, q - p, longest.y), p - r, longest.x);
    return cross(first, second);
}

// The weights are negative if the nearest point of the plane is outside the triangle.
fn nearest_on_plane(vertices: vec3u) -> Nearest {
    let p = points[vertices.x].xyz;
    let q = points[vertices.y].xyz;
    let r = points[vertices.z].xyz;
    let across = triangle_normal(p, q, r);
    let areas = vec3f(dot(across, cross(q, r - q)), dot(across, cross(r, p - r)), dot(across, cross(p, q - p)));
    let normal = direction_of(across);
    return Nearest(vertices, areas / max(areas.x + areas.y + areas.z, 1e-36), normal, -dot(normal, p));
}

// The nearest point of the simplex of vertices 0 to `last`, which is on a side that has the last. Distances are too
// alike to rank the sides in float32. The right one is that whose plane leaves no vertex nearer to the origin.
fn nearest_on_simplex(last: u32) -> Nearest {
    var best = Nearest();
    var least = 1e30;
    for (var k = 0u; k < max(1u, last * (last + 1u) / 2u); k++) {
        var side = nearest_on_edge(last, min(k, last));
        if k >= last && last > 1u {
            side = nearest_on_plane(vec3u(last, k - last, (k - last + 1u) % last));
            side.normal *= select(1.0, -1.0, side.distance < 0.0);
            side.distance = abs(side.distance);
            if any(side.weights <= vec3f(0.0)) {
                continue;
            }
        }
        var excess = -1e30;
        for (var j = 0u; j <= last; j++) {
            excess = max(excess, dot(side.normal, points[j].xyz) + side.distance);
        }
        if excess <= least {
            best = side;
            least = excess;
        }
    }
    return best;
}

// Moves the vertices that are in use to the front, and gives their number.
fn keep_vertices(nearest: ptr<function, Nearest>) -> u32 {
    let at = (*nearest).vertices;
    let differences = array(points[at.x], points[at.y], points[at.z]);
    let on_a = array(points[VERTICES + at.x], points[VERTICES + at.y], points[VERTICES + at.z]);
    points[0] = differences[0];
    points[1] = differences[1];
    points[2] = differences[2];
    points[VERTICES] = on_a[0];
    points[VERTICES + 1u] = on_a[1];
    points[VERTICES + 2u] = on_a[2];
    let count = 1u + u32(at.y != at.x) + u32(at.z != at.y);
    (*nearest).vertices = min(vec3u(0u, 1u, 2u), vec3u(count - 1u));
    return count;
}

// Whether the origin, which is between the triangle of the first three vertices and the fourth, is inside all four.
fn encloses_origin() -> bool {
    let apex = points[3].xyz;
    let p = points[0].xyz - apex;
    let q = points[1].xyz - apex;
    let r = points[2].xyz - apex;
    let volumes = vec3f(dot(apex, cross(p, q)), dot(apex, cross(q, r)), dot(apex, cross(r, p)));
    return all(volumes >= vec3f(0.0)) || all(volumes <= vec3f(0.0));
}

fn face_vertices(face: u32) -> vec3u {
    return (vec3u(face) >> vec3u(0u, 8u, 16u)) & vec3u(255u);
}

// Adds an edge of a face that is being removed to the horizon. Two such faces cancel the edge that they share.
// With a `return` inside the loop and an array of its own, NVIDIA's driver 580 missed every match in a float64 kernel.
fn toggle_edge(start: u32, end: u32, count: u32) -> u32 {
    var place = count;
    for (var k = 0u; k < count; k++) {
        place = select(place, k, polytope[FACES + k] == (end | (start << 8u)));
    }
    let cancels = place < count;
    polytope[FACES + min(place, HORIZON - 1u)] = select(start | (end << 8u), polytope[FACES + count - 1u], cancels);
    return select(min(count + 1u, HORIZON), count - 1u, cancels);
}

fn set_face(k: u32, face: u32) {
    let at = face_vertices(face);
    let across = triangle_normal(points[at.x].xyz, points[at.y].xyz, points[at.z].xyz);
    let normal = direction_of(across);
    polytope[k] = face;
    planes[k] = vec4f(normal, select(1e30, dot(normal, points[at.x].xyz), dot(across, across) > 1e-36));
}

// EPA. It starts from both sides of the triangle of the first three vertices, which need not hold the origin.
fn least_overlap(a: Solid, b: Solid) -> Nearest {
    set_face(0u, 0x020100u);
    set_face(1u, 0x010200u);
    var faces = 2u;
    var nearest = Nearest(vec3u(), vec3f(), vec3f(), 1e30);
    var tolerance = 0.0;
    for (var count = 3u; count <= VERTICES; count++) {
        var closest = 0u;
        var least = 1e30;
        // The polytope can only grow. A face that seems nearer than the last is a sliver, whose normal is all rounding.
        let nearest_possible = -nearest.distance - 8.0 * tolerance;
        for (var k = 0u; k < faces; k++) {
            let depth = planes[k].w;
            if depth < least && depth >= nearest_possible {
                closest = k;
                least = depth;
            }
        }
        if count > 3u && least == 1e30 {
            break;
        }
        nearest = nearest_on_plane(face_vertices(polytope[closest]));
        let found = probe(a, b, nearest.normal);
        tolerance = found.tolerance;
        if found.overlap - least <= tolerance || count == VERTICES || is_known(found, count) {
            break;
        }
        set_vertex(count, found);

        // Faces that are level with the new vertex, but for rounding, must all stay. A long edge makes that rounding large.
        let level = tolerance * select(2.0, 0.25, is_curved(a) || is_curved(b));
        var edges = 0u;
        var kept = 0u;
        for (var k = 0u; k < faces; k++) {
            var at = face_vertices(polytope[k]);
            let plane = planes[k];
            if k == closest || dot(plane.xyz, found.difference.xyz - points[at.x].xyz) > level {
                for (var side = 0u; side < 3u; side++) {
                    edges = toggle_edge(at.x, at.y, edges);
                    at = at.yzx;
                }
            } else {
                polytope[kept] = polytope[k];
                planes[kept] = plane;
                kept += 1u;
            }
        }
        faces = kept + edges;
        if edges < 3u || edges == HORIZON || faces > FACES {
            break;
        }
        for (var k = 0u; k < edges; k++) {
            set_face(kept + k, polytope[FACES + k] | (count << 16u));
        }
    }
    return nearest;
}

// GJK, and then EPA if the cores overlap. It stops as soon as they are known to be `reach` apart.
fn nearest_points(a: Solid, b: Solid, reach: f32) -> Nearest {
    let between = narrow_unit(b.centre - a.centre, vec3f(0.0, 0.0, 1.0));
    var guessing = dot(likely_parting, likely_parting) > 0.25;
    var nearest = Nearest(vec3u(), vec3f(), select(between, direction_of(a.frame * likely_parting), guessing), 1e30);
    var count = 0u;
    var overlapping = false;
    for (var steps = 0u; steps < GJK_STEPS && !overlapping;) {
        let found = probe(a, b, nearest.normal);
        if -found.overlap >= reach + select(0.0, PARTING_SLACK + 100.0 * found.tolerance, guessing) {
            found_parting = nearest.normal * a.frame;
            nearest.distance = 1e30;
            break;
        }
        if guessing {
            guessing = false;
            nearest.normal = between;
            continue;
        }
        steps++;
        if found.overlap + nearest.distance <= found.tolerance || is_known(found, count) {
            break;
        }
        set_vertex(count, found);
        if nearest.distance == 0.0 && count < 3u {
            count += 1u;
        } else if count == 3u && found.overlap > 0.0 && encloses_origin() {
            nearest.distance = 0.0;
        } else {
            nearest = nearest_on_simplex(count);
            count = keep_vertices(&nearest);
        }
        if nearest.distance <= found.tolerance {
            // The origin is on the simplex. Until that is a triangle, look to one side of it.
            overlapping = count == 3u;
            nearest.distance = 0.0;
            nearest.normal = narrow_tangent(narrow_unit(points[count - 1u].xyz - points[0].xyz, vec3f(1.0, 0.0, 0.0)));
        }
    }
    if overlapping {
        return least_overlap(a, b);
    }
    return nearest;
}
