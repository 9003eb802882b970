// Reads textures with trilinear filtering. The kernel declares `texels`, which textures.py fills.
//
// A texture starts with its width, its height, its faces, and its last level; then where each level starts.

// How a shape's surface maps to its texture.
const FLAT = 0u;
const CUBE = 1u;
const SIDES = 2u;
const ROUND = 3u;
const CORNERS = 4u;

const TURN = 6.283185307179586;

// A point on one face of a texture. Flat textures repeat, and a cube's faces do not.
struct Spot {
    place: vec2f,
    face: u32,
    repeats: bool,
}

fn texel(address: u32) -> vec4f {
    return unpack4x8unorm(texels[address]);
}

fn bilinear(texture: u32, level: u32, spot: Spot) -> vec4f {
    let size = max(vec2u(texels[texture], texels[texture + 1u]) >> vec2u(level), vec2u(1u));
    let first = texels[texture + 4u + level] + min(spot.face, texels[texture + 2u] - 1u) * size.x * size.y;
    let point = select(spot.place, fract(spot.place), spot.repeats) * vec2f(size) + 0.5;
    let after = min(vec2u(point), size);
    let last = size - 1u;
    let low = select(after - 1u, select(vec2u(0u), last, spot.repeats), after == vec2u(0u));
    let high = select(after, select(last, vec2u(0u), spot.repeats), after == size);
    let share = fract(point);
    let rows = first + vec2u(low.y, high.y) * size.x;
    let upper = mix(texel(rows.x + low.x), texel(rows.x + high.x), share.x);
    return mix(upper, mix(texel(rows.y + low.x), texel(rows.y + high.x), share.x), share.y);
}

// `width` is that of the pixel, in texels.
fn sampled(texture: u32, spot: Spot, width: f32) -> vec4f {
    let last = texels[texture + 3u];
    let level = min(log2(max(width, 1.0)), f32(last));
    let fine = bilinear(texture, min(u32(level), last), spot);
    if fract(level) == 0.0 {
        return fine;
    }
    return mix(fine, bilinear(texture, min(u32(level) + 1u, last), spot), fract(level));
}

// OpenGL's faces of a cube map, in its order and orientations.
fn cube_spot(v: vec3f) -> Spot {
    let a = abs(v);
    var face = 4u + u32(v.z < 0.0);
    var across = vec3f(v.x * sign(v.z), -v.y, a.z);
    if a.x >= max(a.y, a.z) {
        face = u32(v.x < 0.0);
        across = vec3f(-v.z * sign(v.x), -v.y, a.x);
    } else if a.y >= a.z {
        face = 2u + u32(v.y < 0.0);
        across = vec3f(v.x, v.z * sign(v.y), a.y);
    }
    return Spot(0.5 + 0.5 * across.xy / max(across.z, TINY), face, false);
}

// `own` holds a mesh's own coordinates.
fn shape_spot(k: u32, point: vec3f, normal: vec3f, own: vec2f) -> Spot {
    let mapping = shapes[k].mapping;
    let kind = shapes[k].kind;
    var unit = point * shapes[k].texture_scale;
    let on_cap = kind == CAPSULE && normal.z != 0.0;
    if on_cap {
        unit = normal * size_of(k) * shapes[k].texture_scale;
    }
    if mapping == CUBE {
        return cube_spot(unit);
    }
    var place = vec2f(0.5, -0.5) * unit.xy;
    if mapping == CORNERS {
        place = own;
    } else if mapping == SIDES {
        let side = select(select(unit.xy, unit.xz, normal.y != 0.0), unit.yz, normal.x != 0.0);
        place = 0.5 + vec2f(0.5, -0.5) * side;
    } else if mapping == ROUND && kind == CYLINDER && normal.z != 0.0 {
        place = 0.5 + 0.5 * unit.xy;
    } else if mapping == ROUND {
        let straight = kind == CYLINDER || (kind == CAPSULE && !on_cap);
        let down = select(acos(clamp(unit.z, -1.0, 1.0)) * 2.0 / TURN, 0.5 - 0.5 * unit.z, straight);
        place = vec2f(fract(atan2(unit.y, unit.x + TINY) / TURN), down);
    }
    return Spot(place * shapes[k].texture_repeat + shapes[k].texture_shift, 0u, true);
}
