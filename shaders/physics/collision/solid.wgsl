// Convex shapes of every kind, as the narrow phases for boxes, ellipsoids and meshes see them.
// It needs narrow.wgsl, and `table_word`, through which it reads the hulls that mesh.py lays out.

const PRISM = MESH + 1u;  // the type of a piece of a height field

// A core, grown by `radius`. A sphere's core is a point and a capsule's a segment; neither needs x and y axes.
struct Solid {
    centre: vec3f,
    frame: mat3x3f,
    size: vec3f,  // half extents; for a hull, what its vertices are scaled by
    radius: f32,
    kind: u32,
    hull: u32,  // an address in the table
}

// A point of a core. Its id is a hull's vertex, or else 0 at the upper end and 1 at the lower.
struct Extreme {
    point: vec3f,
    id: u32,
}

// A pair's contacts, which are found together.
var<private> manifold: array<vec4f, 8>;  // position and distance
var<private> manifold_count: u32;
var<private> manifold_normal: vec3f;
var<private> manifold_first_normal: vec3f;  // Only a capsule on a box has two normals.

fn add_contact(position: vec3f, distance: f32, normal: vec3f) {
    if manifold_count == 0u {
        manifold_first_normal = normal;
    }
    if manifold_count < 8u {
        manifold[manifold_count] = vec4f(position, distance);
        manifold_normal = normal;
        manifold_count += 1u;
    }
}

fn is_hull(solid: Solid) -> bool {
    return HAS_HULLS && solid.kind >= BOX;
}

fn signs(v: vec3f) -> vec3f {
    return select(vec3f(1.0), vec3f(-1.0), v < vec3f(0.0));
}

fn largest(v: vec3f) -> f32 {
    return max(v.x, max(v.y, v.z));
}

fn unit_axis(k: u32) -> vec3f {
    return vec3f(vec3u(0u, 1u, 2u) == vec3u(k));
}

// Unlike `narrow_unit`, for products of several short lengths.
fn direction_of(v: vec3f) -> vec3f {
    return v * inverseSqrt(max(dot(v, v), 1e-36));
}

fn table_vector(at: u32) -> vec3f {
    return bitcast<vec3f>(vec3u(table_word(at), table_word(at + 1u), table_word(at + 2u)));
}

const HULL_GRID = 13u;  // as in mesh.py
const LONGEST_CLIMB = 256u;
const CUBE_VERTEX_WORDS = 11u;
const CUBE_FACE_WORDS = 8u;

fn vertex_face_count(vertex: u32) -> u32 {
    return table_word(vertex + 3u);
}

fn vertex_face(vertex: u32, k: u32) -> u32 {
    return table_word(vertex + 5u + 2u * k);
}

// The far end of one of the edges that meet at a vertex. There are as many as faces.
fn vertex_edge(vertex: u32, k: u32) -> u32 {
    return table_word(vertex + 6u + 2u * k);
}

fn face_corner_count(face: u32) -> u32 {
    return table_word(face + 3u);
}

// Corners run anticlockwise, seen from outside.
fn face_corner(face: u32, k: u32) -> u32 {
    return table_word(face + 4u + k);
}

// The position of a vertex or the normal of a face. A prism's table only says where to find them.
fn hull_vector(solid: Solid, at: u32) -> vec3f {
    let stored = table_vector(at);
    if HAS_TERRAIN && solid.kind == PRISM {
        return prism_vector(u32(stored.x));
    }
    return stored;
}

fn hull_offset(solid: Solid, vertex: u32) -> vec3f {
    return solid.frame * (hull_vector(solid, vertex) * solid.size);
}

// The face of a box whose normal is this axis of its own, or the opposite.
fn cube_face(solid: Solid, normal: vec3f) -> u32 {
    let k = u32(dot(abs(normal), vec3f(0.0, 2.0, 4.0))) + u32(normal.x + normal.y + normal.z < 0.0);
    return solid.hull + 8u * CUBE_VERTEX_WORDS + k * CUBE_FACE_WORDS;
}

// The vertex farthest along a direction, by climbing from the best one for a direction nearby.
fn climb_hull(hull: u32, direction: vec3f) -> u32 {
    let middle = f32(HULL_GRID / 2u);
    let cell = vec3u(direction * (middle / max(largest(abs(direction)), 1e-30)) + (middle + 0.5));
    var vertex = table_word(hull + (cell.x * HULL_GRID + cell.y) * HULL_GRID + cell.z);
    for (var climbed = 0u; climbed < LONGEST_CLIMB; climbed++) {
        let start = vertex;
        let here = table_vector(start);
        let neighbours = start + 5u + 2u * vertex_face_count(start);
        var best = 0.0;
        for (var k = table_word(start + 4u); k > 0u; k--) {
            let entry = neighbours + 4u * (k - 1u);
            let neighbour = table_word(entry + 3u);
            let edge = table_vector(entry) - here;
            let gain = dot(direction, edge) - 2e-7 * largest(abs(edge));  // Rounding must not lead in a circle.
            if gain > best {
                best = gain;
                vertex = neighbour;
            }
        }
        if vertex == start {
            break;
        }
    }
    // MuJoCo merges faces that are almost level. A vertex inside the result yields to the best of its corners.
    if vertex_face_count(vertex) == 1u && vertex_edge(vertex, 0u) == vertex {
        let face = vertex_face(vertex, 0u);
        var best = -1e30;
        for (var k = 0u; k < face_corner_count(face); k++) {
            let corner = face_corner(face, k);
            let height = dot(direction, table_vector(corner));
            if height > best {
                best = height;
                vertex = corner;
            }
        }
    }
    return vertex;
}

// The point of the core that is farthest along a unit vector.
fn extreme(solid: Solid, direction: vec3f) -> Extreme {
    if HAS_TERRAIN && solid.kind == PRISM {
        return prism_extreme(direction);
    }
    let local = direction * solid.frame;
    var point = signs(local);
    var id = u32(local.z < 0.0);
    if HAS_MESHES && solid.kind == MESH {
        id = climb_hull(solid.hull, local);
        point = table_vector(id);
    } else if solid.kind == BOX {
        id = solid.hull + CUBE_VERTEX_WORDS * u32(dot(max(point, vec3f(0.0)), vec3f(1.0, 2.0, 4.0)));
    } else if solid.kind == CYLINDER {
        point = vec3f(narrow_unit(vec3f(local.xy, 0.0), vec3f(1.0, 0.0, 0.0)).xy, point.z);
    } else if solid.kind == ELLIPSOID {
        point = direction_of(local * solid.size);
    }
    return Extreme(solid.centre + solid.frame * (point * solid.size), id);
}
