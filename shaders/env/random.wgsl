// numpy's PCG64 generator, with its uniform and normal draws.
//
// The kernel loads the two variables below before the first draw and stores `stream_state` after the
// last. It also defines `fn table_word(i: u32) -> u32`, which gives word i of `ziggurat_table()`.
// Wide integers are vectors of 32-bit words, least significant first.

var<private> stream_state: vec4u;
var<private> stream_increment: vec4u;

const RANDOM_MULTIPLIER = vec4u(0x9fccf645u, 0x4385df64u, 0x1fc65da4u, 0x2360ed05u);
const RANDOM_WORD = 0x1p-32f;  // the weight of a word, relative to the next
const RANDOM_TAIL_START = 3.6541528853610088;

// a * b + c + d, which always fits in 64 bits.
fn random_multiply_add(a: u32, b: u32, c: u32, d: u32) -> vec2u {
    let a_low = a & 0xffffu;
    let a_high = a >> 16u;
    let b_low = b & 0xffffu;
    let b_high = b >> 16u;
    let low = a_low * b_low + (c & 0xffffu) + (d & 0xffffu);
    let first = a_high * b_low + (low >> 16u) + (c >> 16u);
    let second = a_low * b_high + (first & 0xffffu) + (d >> 16u);
    return vec2u((second << 16u) | (low & 0xffffu), a_high * b_high + (first >> 16u) + (second >> 16u));
}

// Advances the stream and returns its next 64 bits.
fn random_bits() -> vec2u {
    // state * multiplier + increment by long multiplication, a row for each word of the state.
    let s = stream_state;
    let m = RANDOM_MULTIPLIER;
    let x0 = random_multiply_add(s.x, m.x, stream_increment.x, 0u);
    let x1 = random_multiply_add(s.x, m.y, stream_increment.y, x0.y);
    let x2 = random_multiply_add(s.x, m.z, stream_increment.z, x1.y);
    let y1 = random_multiply_add(s.y, m.x, x1.x, 0u);
    let y2 = random_multiply_add(s.y, m.y, x2.x, y1.y);
    let z2 = random_multiply_add(s.z, m.x, y2.x, 0u);
    let top = stream_increment.w + dot(s, m.wzyx) + x2.y + y2.y + z2.y;
    stream_state = vec4u(x0.x, y1.x, z2.x, top);

    // The two halves xored, then rotated right by the top six bits.
    let folded = stream_state.xy ^ stream_state.zw;
    let words = select(folded, folded.yx, top >= 0x80000000u);
    let shift = (top >> 26u) & 31u;
    return (words >> vec2u(shift)) | ((words.yx << vec2u(1u)) << vec2u(31u - shift));
}

// The top 53 bits as a fraction. The leading 24 convert exactly, so only the last sum rounds noticeably.
fn random_fraction(bits: vec2u) -> f32 {
    let rest = f32(bits.y & 0xffu) + f32(bits.x & 0xfffff800u) * RANDOM_WORD;
    return (f32(bits.y & 0xffffff00u) + rest) * RANDOM_WORD;
}

// `Generator.random()` as a float32, which is never rounded up to 1.
fn random_uniform() -> f32 {
    return min(random_fraction(random_bits()), 1.0 - 0x1p-24f);
}

// A whole number from 0 to bound - 1: the top word of the next 64 bits times the bound.
fn random_below(bound: f32) -> f32 {
    let bits = random_bits();
    let count = u32(max(round(bound), 1.0));
    return f32(random_multiply_add(bits.y, count, random_multiply_add(bits.x, count, 0u, 0u).y, 0u).y);
}

// `Generator.standard_exponential(method="inv")` as a float32.
fn random_exponential() -> f32 {
    return max(-log(random_fraction(~random_bits()) + 0x1p-53f), 0.0);
}

// exp(x) - 1 for 0 <= x < 0.75, with a small relative error also near 0.
fn random_expm1(x: f32) -> f32 {
    let high = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0 + x / 362880.0)));
    return x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * high))));
}

// What the ziggurat does with the next 64 bits.
const RANDOM_PICK = 0u;
const RANDOM_WEDGE = 1u;
const RANDOM_TAIL_PICK = 2u;
const RANDOM_TAIL_TEST = 3u;

// `Generator.standard_normal()` as a float32. Each pass takes one output, so the generator is inlined once.
// One pass is enough for 98.5% of draws; the chance of needing more than 64 is below 1e-35.
fn random_normal() -> f32 {
    var stage = RANDOM_PICK;
    var entry = 0u;
    var magnitude = 0.0;
    var negative = false;
    var headroom = 0.0;  // log of the density at `magnitude` over the density at the layer's edge
    for (var round = 0u; round < 64u; round++) {
        let bits = random_bits();
        if stage == RANDOM_PICK {
            // 8 bits of layer, 1 of sign, then 52 of position across the layer.
            entry = 3u * (bits.x & 0xffu);
            negative = (bits.x & 0x100u) != 0u;
            let position = (bits.y << 3u) | (bits.x >> 29u);
            let width = bitcast<f32>(table_word(entry + 1u));
            magnitude = width * random_fraction(vec2u((bits.x << 3u) & 0xfffff000u, position));
            if position < table_word(entry) {
                break;
            }
            headroom = 0.5 * width * ((f32(~position) + 0.5) * RANDOM_WORD) * (width + magnitude);
            stage = RANDOM_WEDGE;
            if entry == 0u {
                negative = (bits.x & 0x20000u) != 0u;
                stage = RANDOM_TAIL_PICK;
            }
        } else if stage == RANDOM_WEDGE {
            // Both heights are measured from the layer's floor, which keeps float32's whole precision.
            if random_fraction(bits) * bitcast<f32>(table_word(entry + 2u)) < random_expm1(headroom) {
                break;
            }
            stage = RANDOM_PICK;
        } else {
            let exponential = -log(random_fraction(~bits) + 0x1p-53f);
            if stage == RANDOM_TAIL_PICK {
                let excess = exponential / RANDOM_TAIL_START;
                magnitude = RANDOM_TAIL_START + excess;
                headroom = 0.5 * excess * excess;
                stage = RANDOM_TAIL_TEST;
            } else if exponential > headroom {
                break;
            } else {
                stage = RANDOM_TAIL_PICK;
            }
        }
    }
    return select(magnitude, -magnitude, negative);
}
