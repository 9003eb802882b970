// Samples each world's action around a policy's output, and gives its log density.

struct Settings {
    key: vec2u,  // of the noise
    action_size: u32,
    noisy: u32,
    first_world: u32,  // where these worlds are a shard of a larger env
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> deviations: array<f32>;
@group(0) @binding(2) var<storage, read> means: array<f32>;
@group(0) @binding(3) var<storage, read_write> actions: array<f32>;
@group(0) @binding(4) var<storage, read_write> log_probs: array<f32>;
@group(0) @binding(5) var<storage, read_write> draws: array<u32>;  // each world's count of sampled actions

const HALF_LOG_TWO_PI = 0.9189385332046727;
const PI = 3.141592653589793;

fn stirred(v: vec4u) -> vec4u {
    let x = v.x + v.y * v.w;
    let y = v.y + v.z * x;
    let z = v.z + x * y;
    return vec4u(x, y, z, v.w + y * z);
}

// The pcg4d hash of Jarzynski and Olano (2020).
fn hashed(counter: vec4u) -> vec4u {
    let v = stirred(counter * 1664525u + 1013904223u);
    return stirred(v ^ (v >> vec4u(16u)));
}

// A standard normal, by Box and Muller.
fn noise(world: u32, draw: u32, entry: u32) -> f32 {
    let bits = hashed(hashed(vec4u(world, draw, entry, 0u)) ^ settings.key.xyxy);
    let u = (vec2f(bits.xy >> vec2u(9u)) + 0.5) * 0x1p-23f;
    return sqrt(max(-2.0 * log(u.x), 0.0)) * sin(PI * (u.y - 0.5));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let world = id.x + id.y * groups.x * 64u;
    if world >= arrayLength(&draws) {
        return;
    }
    let draw = draws[world];
    var log_prob = 0.0;
    for (var k = 0u; k < settings.action_size; k++) {
        let i = world * settings.action_size + k;
        var action = means[i];
        if settings.noisy != 0u {
            let deviation = deviations[k];
            let z = noise(settings.first_world + world, draw, k);
            action += deviation * z;
            log_prob -= 0.5 * z * z + log(deviation) + HALF_LOG_TWO_PI;
        }
        actions[i] = action;
    }
    log_probs[world] = log_prob;
    draws[world] = draw + 1u;
}
