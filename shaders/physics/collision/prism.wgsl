// A height field as a union of triangular prisms, two to a cell, in the field's own frame. It needs solid.wgsl.
//
// A prism is a hull (mesh.py) whose vertices and normals are in `prism`. Vertices 0 to 2 are its foot and 3 to 5 its
// top, anticlockwise. Face 0 is the top, 1 the foot, and 2 + k the wall from vertex k to the next.

const PRISM_VERTEX_WORDS = 11u;
const TOP = 1u;  // as a set of faces
const FOOT = 2u;

// The header that hfield.py puts before the heights.
struct Field {
    spacing: vec2f,
    base: f32,  // the depth of the foot
    cells: vec2i,
    hull: u32,
    heights: u32,  // an address
    origin: vec3f,  // where positions are measured from
}

var<private> field: Field;
var<private> prism: array<vec3f, 12>;  // the vertices, the normals of the faces, and zero
var<private> prism_outside: u32;  // the set of faces on the field's surface
var<private> prism_index: vec3i;  // the cell, and which half of it

fn prism_vector(k: u32) -> vec3f {
    return prism[k];
}

fn prism_face(k: u32) -> u32 {
    return field.hull + 6u * PRISM_VERTEX_WORDS + 7u * k + max(k, 2u) - 2u;
}

// The set that holds each of these vertices.
fn prism_vertices(ids: vec3u) -> u32 {
    let bits = vec3u(1u) << ((ids - field.hull) / PRISM_VERTEX_WORDS);
    return bits.x | bits.y | bits.z;
}

fn prism_extreme(direction: vec3f) -> Extreme {
    let first = select(3u, 0u, direction.z < 0.0);
    let start = prism[first];
    let gains = vec2f(dot(prism[first + 1u] - start, direction), dot(prism[first + 2u] - start, direction));
    let best = first + select(u32(gains.x > 0.0), 2u, gains.y > max(gains.x, 0.0));
    return Extreme(prism[best], field.hull + PRISM_VERTEX_WORDS * best);
}

// The sample at vertex k of the prism's top or foot.
fn prism_sample(k: u32) -> vec2i {
    let half = prism_index.z;
    return prism_index.xy + select(select(vec2i(1, 1), vec2i(half, 0), k % 3u == 1u), vec2i(0, 1 - half), k % 3u == 0u);
}

// The third sample of the prism that is behind the wall from vertex k.
fn sample_behind(k: u32) -> vec2i {
    return prism_sample(k) + prism_sample(k + 1u) - prism_sample(k + 2u);
}

fn is_sample(at: vec2i) -> bool {
    return all(at >= vec2i()) && all(at <= field.cells);
}

fn sample_point(at: vec2i) -> vec3f {
    let height = bitcast<f32>(table_word(field.heights + u32(at.y * (field.cells.x + 1) + at.x)));
    return vec3f((vec2f(at) - 0.5 * vec2f(field.cells)) * field.spacing, height) - field.origin;
}

// Fills `prism`, and says so, if the one at `prism_index` reaches a height.
fn build_prism(height: f32) -> bool {
    let tops = mat3x3f(sample_point(prism_sample(0u)), sample_point(prism_sample(1u)), sample_point(prism_sample(2u)));
    if max(tops[0].z, max(tops[1].z, tops[2].z)) < height {
        return false;
    }
    prism[3] = tops[0];
    prism[4] = tops[1];
    prism[5] = tops[2];
    prism[6] = direction_of(cross(tops[1] - tops[0], tops[2] - tops[0]));
    prism[7] = vec3f(0.0, 0.0, -1.0);
    prism_outside = TOP | FOOT;
    for (var k = 0u; k < 3u; k++) {
        let along = vec2f(prism_sample(k + 1u) - prism_sample(k));
        let outside = !is_sample(sample_behind(k));
        prism[k] = vec3f(prism[3u + k].xy, -field.base - field.origin.z);
        prism[8u + k] = vec3f(along.y, -along.x, 0.0);  // read only at the field's edge
        prism_outside |= u32(outside) << (2u + k);
    }
    return true;
}
