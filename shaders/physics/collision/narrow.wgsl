// Narrow phase for planes, spheres and capsules: MuJoCo's contacts, one per call.
//
// A pair function is called with index 0, 1, ... for as long as the result says `more`. A result counts
// only if it says `found`; otherwise its geometry is meaningless.
//
// There are no sphere functions. A sphere is a capsule with half_length 0 and any axis, zero included:
//   plane-sphere, plane-capsule                        plane_capsule     at most 2 calls
//   sphere-sphere, sphere-capsule, capsule-capsule     capsule_capsule   at most 2 calls
// `a` is the contact's first geom in MuJoCo. Cylinders are in cylinder.wgsl.

// MuJoCo's geom types. Height fields, spheres and capsules come between the first two.
const PLANE = 0u;
const ELLIPSOID = 4u;
const CYLINDER = 5u;
const BOX = 6u;
const MESH = 7u;

struct Shape {
    centre: vec3f,
    axis: vec3f,  // the geom's z axis, which is a plane's normal
    side: vec3f,  // the geom's x axis; zero for planes, spheres and capsules
    radius: f32,
    half_length: f32,
}

struct Touch {
    found: bool,  // distance < margin
    more: bool,  // the next index has a contact too
    position: vec3f,  // midway between the two surfaces
    distance: f32,  // negative in overlap
    normal: vec3f,  // from a to b
    tangent: vec3f,  // first tangent of the contact frame
}

// Below this squared length, a vector's direction is float32 rounding noise.
const NARROW_NOISE = 1e-12;
// Below this squared sine, MuJoCo treats two capsules as parallel.
const NARROW_PARALLEL = 1e-8;

// The tangent of a contact that prefers none: towards y, or towards z if the normal is near y.
fn narrow_tangent(normal: vec3f) -> vec3f {
    let towards = select(vec3f(0.0, 0.0, 1.0), vec3f(0.0, 1.0, 0.0), abs(normal.y) < 0.5);
    return normalize(towards - normal * dot(normal, towards));
}

// The unit vector along `direction`, or `fallback` if it is too short to have one.
fn narrow_unit(direction: vec3f, fallback: vec3f) -> vec3f {
    let square = dot(direction, direction);
    return select(fallback, direction * inverseSqrt(max(square, NARROW_NOISE)), square > NARROW_NOISE);
}

// Of the ends that touch, that along the axis comes first. Friction is aligned with the capsule's axis.
fn plane_capsule(a: Shape, b: Shape, margin: f32, index: u32) -> Touch {
    let slope = dot(a.axis, b.axis);
    let middle = dot(a.axis, b.centre - a.centre) - b.radius;
    let takes_first = index == 0u && middle + b.half_length * slope < margin;
    let along = select(-b.half_length, b.half_length, takes_first);

    var touch = Touch();
    touch.distance = middle + along * slope;
    touch.found = touch.distance < margin;
    if !touch.found {
        return touch;
    }
    let is_capsule = b.half_length > 0.0;
    touch.more = is_capsule && takes_first && middle - along * slope < margin;
    touch.position = b.centre + b.axis * along - a.axis * (b.radius + 0.5 * touch.distance);
    touch.normal = a.axis;
    if is_capsule {
        // An upright capsule falls back on x, or on y if the normal is x.
        var across = cross(b.axis, a.axis);
        if dot(across, across) <= NARROW_NOISE {
            across = narrow_unit(vec3f(0.0, -a.axis.z, a.axis.y), vec3f(0.0, 0.0, -a.axis.x));
        }
        touch.tangent = normalize(cross(a.axis, across));
    } else {
        touch.tangent = narrow_tangent(a.axis);
    }
    return touch;
}

// One contact between the closest points of the two axes. Parallel capsules instead have one at each end
// of the stretch that they share; end to end, where that stretch is a point, the same contact comes twice.
fn capsule_capsule(a: Shape, b: Shape, margin: f32, index: u32) -> Touch {
    let offset = b.centre - a.centre;
    let cosine = dot(a.axis, b.axis);
    let offset_a = dot(offset, a.axis);
    let offset_b = dot(offset, b.axis);
    let across = cross(a.axis, b.axis);
    let sine_squared = dot(across, across);
    let radii = a.radius + b.radius;
    let reach = max(radii + margin, 0.0);

    // Cross products keep their precision at small angles, where 1 - cosine^2 has none left.
    var on_a = dot(cross(offset, b.axis), across) / max(sine_squared, NARROW_NOISE);
    on_a = clamp(on_a, -a.half_length, a.half_length);
    var on_b = clamp(on_a * cosine - offset_b, -b.half_length, b.half_length);
    on_a = clamp(on_b * cosine + offset_a, -a.half_length, a.half_length);

    var touch = Touch();
    if sine_squared < NARROW_PARALLEL && min(a.half_length, b.half_length) > 0.0 {
        let ends = vec2f(-b.half_length, b.half_length);
        let ends_a = clamp(ends + offset_a, vec2f(-a.half_length), vec2f(a.half_length));
        let facing_a = clamp(ends_a * cosine - offset_b, ends.xx, ends.yy);
        let ends_b = select(facing_a, ends * sign(cosine), abs(ends + offset_a) < vec2f(a.half_length));
        let first = offset + b.axis * ends_b.x - a.axis * ends_a.x;
        let second = offset + b.axis * ends_b.y - a.axis * ends_a.y;
        let touching = vec2f(dot(first, first), dot(second, second)) < vec2f(reach * reach);
        let take_first = index == 0u && touching.x;
        touch.more = take_first && touching.y;
        on_a = select(ends_a.y, ends_a.x, take_first);
        on_b = select(ends_b.y, ends_b.x, take_first);
    }

    let gap = offset + b.axis * on_b - a.axis * on_a;
    let gap_squared = dot(gap, gap);
    touch.found = gap_squared < reach * reach;
    if !touch.found {
        return touch;
    }
    let inverse_gap = inverseSqrt(max(gap_squared, NARROW_NOISE));
    touch.distance = gap_squared * inverse_gap - radii;
    touch.normal = gap * inverse_gap;
    if gap_squared <= NARROW_NOISE {
        // The axes meet, as they do whenever the capsules of a planar model cross.
        touch.normal = narrow_unit(across, vec3f(1.0, 0.0, 0.0));
    }
    touch.position = a.centre + a.axis * on_a + touch.normal * (a.radius + 0.5 * touch.distance);
    touch.tangent = narrow_tangent(touch.normal);
    return touch;
}
