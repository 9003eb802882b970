// Interleaved 8-bit pixels to normalised float32 planes. Pixels are numbered through the whole batch, and
// neighbouring invocations take neighbouring ones, so that the loads and each plane's stores coalesce.

override STRIDE: u32 = 4u;  // Channels in the input.
override KEPT: u32 = 4u;    // Channels in the output.

const GROUP = 256u;

struct Packing {
    // By channel, a byte becomes (byte * gain - shift) * factor.
    gain: vec4f,
    shift: vec4f,
    factor: vec4f,
    pixels: u32,
    area: u32,
    width: u32,
}

@group(0) @binding(0) var<uniform> packing: Packing;
@group(0) @binding(1) var<storage, read> words: array<u32>;
@group(0) @binding(1) var layers: texture_2d_array<u32>;
@group(0) @binding(2) var<storage, read_write> planes: array<f32>;
@group(0) @binding(2) var<storage, read_write> quad_planes: array<vec4f>;

fn invocation(id: vec3u, groups: vec3u) -> u32 {
    return id.x + id.y * groups.x * GROUP;
}

// Where the first channel of item `index` goes, given the items in one plane.
fn destination(index: u32, plane: u32) -> u32 {
    return index + index / plane * (KEPT - 1u) * plane;
}

fn store_pixel(pixel: u32, bytes: vec4u) {
    let values = (vec4f(bytes) * packing.gain - packing.shift) * packing.factor;
    let plane = packing.area;
    let at = destination(pixel, plane);
    planes[at] = values.x;
    if KEPT > 1u { planes[at + plane] = values.y; }
    if KEPT > 2u { planes[at + 2u * plane] = values.z; }
    if KEPT > 3u { planes[at + 3u * plane] = values.w; }
}

fn load_byte(at: u32) -> u32 {
    return (words[at / 4u] >> (at % 4u * 8u)) & 0xffu;
}

// Any size of image, a pixel at a time. A pixel may straddle two words.
@compute @workgroup_size(GROUP)
fn from_pixels(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let pixel = invocation(id, groups);
    if pixel >= packing.pixels { return; }
    let at = pixel * STRIDE;
    var bytes = vec4u(load_byte(at), 0u, 0u, 0u);
    if KEPT > 1u { bytes.y = load_byte(at + 1u); }
    if KEPT > 2u { bytes.z = load_byte(at + 2u); }
    if KEPT > 3u { bytes.w = load_byte(at + 3u); }
    store_pixel(pixel, bytes);
}

// One channel of the four pixels in `held`. Once it is inlined, every index is a constant.
fn quad_channel(held: vec4u, channel: u32) -> vec4f {
    let at = vec4u(0u, 1u, 2u, 3u) * STRIDE + channel;
    let word = at / 4u;
    let bytes = (vec4u(held[word.x], held[word.y], held[word.z], held[word.w]) >> (at % 4u * 8u)) & vec4u(0xffu);
    return (vec4f(bytes) * packing.gain[channel] - packing.shift[channel]) * packing.factor[channel];
}

// Images whose area is a multiple of four. Four pixels fill STRIDE words, and one vector in each plane.
@compute @workgroup_size(GROUP)
fn from_quads(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let quad = invocation(id, groups);
    if quad >= packing.pixels / 4u { return; }
    let first = quad * STRIDE;
    var held = vec4u(words[first], 0u, 0u, 0u);
    if STRIDE > 1u { held.y = words[first + 1u]; }
    if STRIDE > 2u { held.z = words[first + 2u]; }
    if STRIDE > 3u { held.w = words[first + 3u]; }
    let plane = packing.area / 4u;
    let at = destination(quad, plane);
    quad_planes[at] = quad_channel(held, 0u);
    if KEPT > 1u { quad_planes[at + plane] = quad_channel(held, 1u); }
    if KEPT > 2u { quad_planes[at + 2u * plane] = quad_channel(held, 2u); }
    if KEPT > 3u { quad_planes[at + 3u * plane] = quad_channel(held, 3u); }
}

// A texture, each of whose layers is an image.
@compute @workgroup_size(GROUP)
fn from_texture(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let pixel = invocation(id, groups);
    if pixel >= packing.pixels { return; }
    let within = pixel % packing.area;
    let place = vec2u(within % packing.width, within / packing.width);
    store_pixel(pixel, textureLoad(layers, place, pixel / packing.area, 0));
}
