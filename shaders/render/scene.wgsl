// What the kernels of the renderer share. scene.py fills the tables.
//
// A frame's scene is a row of vec4f, with the world's axes and the camera at the origin:
// the camera's three axes, then two entries for each light, for each shape, and for each link.

struct Shape {
    size: vec3f,
    kind: u32,  // MuJoCo's type of geom
    position: vec3f,  // in its link
    link: u32,
    rotation: vec4f,
    colour: vec4f,
    radius: f32,  // of a ball that holds it
    emission: f32,
    specular: f32,
    shininess: f32,
    texture_scale: vec3f,  // from its own frame to the texture's
    texels_per_metre: f32,
    texture_repeat: vec2f,
    texture_shift: vec2f,
    geom: i32,  // -1 for a site
    data: u32,  // where its triangles or heights are in `geometry`
    texture: u32,  // where it is in `texels`; 0 for none
    mapping: u32,
}

// What to do with a frame, in the last component of its scene's first entry.
const SKIP = 0.0;
const DRAW = 1.0;
const BLANK = 2.0;

const CAMERA_ENTRIES = 3u;

// A bit of a shape's `link`. Such a shape has a link of its own, and the next holds its size and radius, and its colour.
const OWN = 1u << 31u;

// Quaternions have their scalar last.
fn rotated(q: vec4f, v: vec3f) -> vec3f {
    return v + 2.0 * cross(q.xyz, cross(q.xyz, v) + q.w * v);
}

fn unrotated(q: vec4f, v: vec3f) -> vec3f {
    return rotated(vec4f(q.xyz, -q.w), v);
}
