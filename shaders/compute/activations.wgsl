// Activations on four values at a time. Each maps NaN to NaN and gives its limit at an infinity.
// Compilers may assume that floats are finite, so the special values are told apart by their bits.

const ZERO = vec4f(0.0);
const ONE = vec4f(1.0);
const INFINITY_BITS = vec4u(0x7f800000u);
const EXP_RANGE = 87.0; // exp(-87) is still a normal float.

fn magnitude_bits(x: vec4f) -> vec4u {
    return bitcast<vec4u>(x) & vec4u(0x7fffffffu);
}

fn is_nan(x: vec4f) -> vec4<bool> {
    return magnitude_bits(x) > INFINITY_BITS;
}

// Whether |x| > limit, or x is NaN.
fn beyond(x: vec4f, limit: f32) -> vec4<bool> {
    return magnitude_bits(x) > bitcast<vec4u>(vec4f(limit));
}

// `y`, except where `x` is NaN.
fn keep_nan(x: vec4f, y: vec4f) -> vec4f {
    return bitcast<vec4f>(select(bitcast<vec4u>(y), bitcast<vec4u>(x), is_nan(x)));
}

// exp(-rate |x|), without handing exp an argument that it may mishandle.
fn decay(x: vec4f, rate: f32) -> vec4f {
    let far = beyond(x, EXP_RANGE / rate);
    return select(exp(-rate * select(abs(x), ZERO, far)), ZERO, far);
}

fn identity(x: vec4f) -> vec4f {
    return x;
}

fn relu(x: vec4f) -> vec4f {
    return keep_nan(x, bitcast<vec4f>(max(bitcast<vec4i>(x), vec4i(0))));
}

fn sigmoid(x: vec4f) -> vec4f {
    let t = decay(x, 1.0);
    return keep_nan(x, select(t, ONE, bitcast<vec4i>(x) >= vec4i(0)) / (ONE + t));
}

// The built-in tanh overflows to NaN on some drivers. Near zero, 1 - t cancels, so the series takes over.
fn stable_tanh(x: vec4f) -> vec4f {
    let t = decay(x, 2.0);
    let size = (ONE - t) / (ONE + t);
    let far = select(-size, size, bitcast<vec4i>(x) >= vec4i(0));
    return keep_nan(x, select(x - x * x * x / 3.0, far, beyond(x, 0.04)));
}

fn swish(x: vec4f) -> vec4f {
    return select(x * sigmoid(x), relu(x), beyond(x, EXP_RANGE));
}

// x (1 + tanh u) / 2 = x sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
fn gelu_tanh(x: vec4f) -> vec4f {
    let twice_u = 1.5957691216 * (x + 0.044715 * x * x * x);
    return select(x * sigmoid(twice_u), relu(x), beyond(x, 10.0));
}

// x (1 + erf(x / sqrt 2)) / 2, with erfc by Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7.
fn gelu_erf(x: vec4f) -> vec4f {
    let z = abs(x) * 0.7071067812;
    let t = ONE / (ONE + 0.3275911 * z);
    let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let tail = 0.5 * series * decay(z * z, 1.0);
    return select(x * select(tail, ONE - tail, x >= ZERO), relu(x), beyond(x, 10.0));
}
