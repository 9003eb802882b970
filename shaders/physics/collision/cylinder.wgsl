// Narrow phase for cylinders. It needs narrow.wgsl, and is called in the same way:
//   plane-cylinder                        plane_cylinder     at most 4 calls
//   sphere-cylinder, capsule-cylinder     capsule_cylinder   at most 2 calls

// The lowest point of the lower rim; then that of the upper rim, if it touches; then two more that make an
// equilateral triangle with the first, if they touch.
fn plane_cylinder(a: Shape, b: Shape, margin: f32, index: u32) -> Touch {
    let slope = dot(a.axis, b.axis);
    let down = b.axis * select(1.0, -1.0, slope > 0.0);
    let outward = narrow_unit(cross(b.axis, cross(b.axis, a.axis)), b.side);
    let middle = dot(a.axis, b.centre - a.centre);
    let cap_drop = abs(slope) * b.half_length;
    let rim_drop = -dot(a.axis, outward) * b.radius;
    let rim_count = 1u + u32(middle + cap_drop - rim_drop < margin);
    let count = rim_count + select(0u, 2u, middle - cap_drop + 0.5 * rim_drop < margin);

    // Coordinates along `outward`, sideways and along `down`, in radii and half lengths.
    var point = vec3f(1.0, 0.0, select(-1.0, 1.0, index == 0u));
    if index >= rim_count {
        point = vec3f(-0.5, select(-0.8660254, 0.8660254, index == rim_count), 1.0);
    }

    var touch = Touch();
    touch.distance = middle - point.z * cap_drop - point.x * rim_drop;
    touch.found = touch.distance < margin;
    if !touch.found {
        return touch;
    }
    touch.more = index + 1u < count;
    let on_rim = (outward * point.x + cross(outward, down) * point.y) * b.radius;
    touch.position = b.centre + on_rim + down * (point.z * b.half_length) - a.axis * (0.5 * touch.distance);
    touch.normal = a.axis;
    touch.tangent = narrow_tangent(a.axis);
    return touch;
}

// MuJoCo lays a capsule on a cap when its axis rises from the cap by less than this sine ...
const CYLINDER_LEVEL = 0.0888;
// ... and the contact's normal has at least this cosine with the cap's.
const CYLINDER_FACING = 0.996;

// A capsule's axis in the frame of a cylinder, with that cylinder's size.
struct CylinderPair {
    centre: vec3f,
    axis: vec3f,
    half_shaft: f32,
    radius: f32,
    half_length: f32,
}

// A guess at how the capsule's axis and the cylinder are closest, or most easily parted.
struct CylinderGuess {
    direction: vec3f,  // from the cylinder to the capsule
    along: f32,  // the point on the capsule's axis
    separation: f32,  // the gap between the two along `direction`
    score: f32,
}

// The signed distance of two convex shapes is their largest separation over all directions. Near that
// maximum the separation is too flat for float32 to rank guesses, so the score also charges for how far
// the guess's point on the cylinder misses it, which is zero for the right guess.
fn cylinder_guess(pair: CylinderPair, direction: vec3f, along: f32) -> CylinderGuess {
    let separation = dot(direction, pair.centre) - pair.half_shaft * abs(dot(direction, pair.axis))
        - pair.radius * length(direction.xy) - pair.half_length * abs(direction.z);
    let foot = pair.centre + pair.axis * along - direction * separation;
    let miss = max(0.0, max(length(foot.xy) - pair.radius, abs(foot.z) - pair.half_length));
    return CylinderGuess(direction, along, separation, separation - miss);
}

fn cylinder_better(first: CylinderGuess, second: CylinderGuess) -> CylinderGuess {
    if second.score > first.score {
        return second;
    }
    return first;
}

fn cylinder_sign(x: f32) -> f32 {
    return select(1.0, -1.0, x < 0.0);
}

// The curved side against the point of the capsule's axis that is nearest to the cylinder's axis.
fn cylinder_side(pair: CylinderPair) -> CylinderGuess {
    let lean_squared = dot(pair.axis.xy, pair.axis.xy);
    var nearest = -dot(pair.centre.xy, pair.axis.xy) / max(lean_squared, NARROW_NOISE);
    if lean_squared <= NARROW_NOISE {
        // Parallel axes touch along a line: take its middle.
        let level = -pair.centre.z * pair.axis.z;
        let low = max(level - pair.half_length, -pair.half_shaft);
        let high = min(level + pair.half_length, pair.half_shaft);
        nearest = 0.5 * (low + high);
    }
    let along = clamp(nearest, -pair.half_shaft, pair.half_shaft);
    var outward = pair.centre.xy + pair.axis.xy * along;
    if abs(nearest) < pair.half_shaft && lean_squared > NARROW_NOISE {
        // The same direction, but still defined where the two axes cross.
        let across = vec2f(-pair.axis.y, pair.axis.x);
        outward = across * cylinder_sign(dot(across, pair.centre.xy));
    }
    return cylinder_guess(pair, narrow_unit(vec3f(outward, 0.0), vec3f(1.0, 0.0, 0.0)), along);
}

// The nearer cap against the end of the capsule that points at it.
fn cylinder_cap(pair: CylinderPair) -> CylinderGuess {
    let up = cylinder_sign(pair.centre.z);
    return cylinder_guess(pair, vec3f(0.0, 0.0, up), -pair.half_shaft * cylinder_sign(up * pair.axis.z));
}

// The nearer rim against the end of the capsule at `along`.
fn cylinder_rim_end(pair: CylinderPair, along: f32) -> CylinderGuess {
    let end = pair.centre + pair.axis * along;
    let outward = narrow_unit(vec3f(end.xy, 0.0), vec3f(1.0, 0.0, 0.0));
    let rim = vec3f(outward.xy * pair.radius, pair.half_length * cylinder_sign(end.z));
    return cylinder_guess(pair, narrow_unit(end - rim, outward), along);
}

// The nearer rim against a shaft that is not parallel to the cylinder. Seen along the shaft, the shaft is a
// point (x, y) and the rim an ellipse with semi-axes 1 and `minor`, in radii. The ellipse's normal (m, 1)
// passes through the point if
//     m y + (1 - minor^2) m / sqrt(m^2 + minor^2) = x.
// The left side is concave in m, so Newton's method climbs to the first root without overshooting.
fn cylinder_rim_shaft(pair: CylinderPair) -> CylinderGuess {
    var wide = normalize(vec3f(-pair.axis.y, pair.axis.x, 0.0));
    var narrow = cross(pair.axis, wide);
    wide *= cylinder_sign(dot(wide, pair.centre));
    narrow *= cylinder_sign(dot(narrow, pair.centre));
    let cap = vec3f(0.0, 0.0, pair.half_length * cylinder_sign(narrow.z));
    let x = dot(wide, pair.centre) / pair.radius;
    let y = dot(narrow, pair.centre - cap) / pair.radius;
    let minor_squared = max(pair.axis.z * pair.axis.z, NARROW_NOISE);
    let focus_squared = dot(pair.axis.xy, pair.axis.xy);

    var m = select(0.0, max(x - focus_squared, 0.0) / max(y, 1e-9), y > 0.0);
    for (var round = 0u; round < 24u; round++) {
        let scale = inverseSqrt(m * m + minor_squared);
        let rate = y + focus_squared * scale * (minor_squared * scale * scale);
        let shortfall = x - m * (y + focus_squared * scale);
        if rate <= 1e-9 || shortfall <= 2e-7 * m * rate {
            break;
        }
        m = min(m + shortfall / rate, 1e9);
    }

    let direction = normalize(wide * m + narrow);
    let outward = direction.xy * inverseSqrt(max(dot(direction.xy, direction.xy), 1e-30));
    let rim = cap + vec3f(outward * pair.radius, 0.0);
    return cylinder_guess(pair, direction, clamp(dot(rim - pair.centre, pair.axis), -pair.half_shaft, pair.half_shaft));
}

// The stretch of the capsule's axis that lies over the regular 16-gon inscribed in a cap, which has a
// corner on the cylinder's x axis. It is empty if x > y.
fn cylinder_clip(pair: CylinderPair) -> vec2f {
    let apothem = 0.98078528 * pair.radius;
    let turn = mat2x2f(0.92387953, 0.38268343, -0.38268343, 0.92387953);
    var edge_normal = vec2f(0.98078528, 0.19509032);
    var span = vec2f(-pair.half_shaft, pair.half_shaft);
    for (var edge = 0u; edge < 8u; edge++) {
        let rate = dot(edge_normal, pair.axis.xy);
        let start = dot(edge_normal, pair.centre.xy) * cylinder_sign(rate);
        let crossings = (vec2f(-apothem, apothem) - start) / max(abs(rate), 1e-12);
        span = vec2f(max(span.x, crossings.x), min(span.y, crossings.y));
        edge_normal = turn * edge_normal;
    }
    return span;
}

// One contact at the closest points, or along the shortest way out of an overlap. A capsule that lies on a
// cap has one at each end of its stretch over that cap instead, in the order of its axis.
fn capsule_cylinder(a: Shape, b: Shape, margin: f32, index: u32) -> Touch {
    let frame = mat3x3f(b.side, cross(b.axis, b.side), b.axis);
    let centre = (a.centre - b.centre) * frame;
    let pair = CylinderPair(centre, a.axis * frame, a.half_length, b.radius, b.half_length);
    let reach = a.radius + margin;

    var touch = Touch();
    let side = cylinder_side(pair);
    let cap = cylinder_cap(pair);
    if max(side.separation, cap.separation) >= reach {
        return touch;
    }
    var best = cylinder_better(cylinder_better(side, cap), cylinder_rim_end(pair, pair.half_shaft));
    if pair.half_shaft > 0.0 {
        best = cylinder_better(best, cylinder_rim_end(pair, -pair.half_shaft));
        if dot(pair.axis.xy, pair.axis.xy) > NARROW_NOISE {
            best = cylinder_better(best, cylinder_rim_shaft(pair));
        }
    }
    touch.found = best.separation < reach;
    if !touch.found {
        return touch;
    }

    if pair.half_shaft > 0.0 && abs(pair.axis.z) < CYLINDER_LEVEL && abs(best.direction.z) > CYLINDER_FACING {
        let up = cylinder_sign(best.direction.z);
        let span = cylinder_clip(pair);
        let heights = up * (pair.centre.z + pair.axis.z * span) - pair.half_length;
        if span.x <= span.y && min(heights.x, heights.y) < reach {
            let takes_first = index == 0u && heights.x < reach;
            touch.more = takes_first && heights.y < reach;
            best.direction = vec3f(0.0, 0.0, up);
            best.along = select(span.y, span.x, takes_first);
            best.separation = select(heights.y, heights.x, takes_first);
        }
    }
    touch.distance = best.separation - a.radius;
    touch.normal = -(frame * best.direction);
    touch.position = a.centre + a.axis * best.along + touch.normal * (a.radius + 0.5 * touch.distance);
    touch.tangent = narrow_tangent(touch.normal);
    return touch;
}
