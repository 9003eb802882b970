// Arithmetic for which WGSL promises too little. The kernel declares `settings.zero`, which is always 0.

// x itself, but a compiler cannot know that, so it cannot merge the operations on either side.
fn opaque(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ settings.zero);
}

fn opaque_index(i: u32) -> u32 {
    return i + settings.zero;
}

// pi / 2 in three parts. The first two are short, so their products with a count of quarter turns are exact.
const QUARTER_TURN = vec3f(1.5703125, 4.837512969970703e-4, 7.549789954891882e-8);

// Sine and cosine of `quarters` quarter turns plus r, with |r| <= pi / 4.
fn sin_cos_reduced(quarters: f32, r: f32) -> vec2f {
    let s = r * r;
    let sine = r + r * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0))));
    let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0))));
    let turn = bitcast<u32>(i32(quarters));
    let pair = select(vec2f(sine, cosine), vec2f(cosine, -sine), (turn & 1u) != 0u);
    return select(pair, -pair, (turn & 2u) != 0u);
}

// For angles of a few turns. The built-in functions may be off by 5e-4 even there.
fn sin_cos(angle: f32) -> vec2f {
    let quarters = round(angle * 0.6366197723675814);
    let r = opaque(angle - quarters * QUARTER_TURN.x) - quarters * (QUARTER_TURN.y + QUARTER_TURN.z);
    return sin_cos_reduced(quarters, r);
}

// For the angle high + low, where high may be thousands of turns.
fn sin_cos_wound(high: f32, low: f32) -> vec2f {
    let quarters = round((high + low) * 0.6366197723675814);
    let r = opaque(opaque(high - quarters * QUARTER_TURN.x) - quarters * QUARTER_TURN.y);
    return sin_cos_reduced(quarters, r + (low - quarters * QUARTER_TURN.z));
}
