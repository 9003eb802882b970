// Lays out the scene of each frame from its world's state.
//
// `kinematics` is traced from the model (placing.py). It stores the camera, the lights and the links,
// and says whether the state was sound.

struct Settings {
    frames: u32,
    stride: u32,  // words in a row of `state`
    entries: u32,  // in a scene
    lights: u32,
    shapes: u32,
    ending: u32,  // If not 0, takes the final poses of the worlds whose status has one of these bits.
    zero: u32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> shapes: array<Shape>;
@group(0) @binding(2) var<storage, read> worlds: array<u32>;
@group(0) @binding(3) var<storage, read> q: array<f32>;
@group(0) @binding(4) var<storage, read> state: array<u32>;
@group(0) @binding(5) var<storage, read> status: array<u32>;
@group(0) @binding(6) var<storage, read_write> scenes: array<vec4f>;

var<private> world: u32;
var<private> scene: u32;

fn at(row: u32) -> u32 {
    return row * settings.stride + world;
}

fn product(a: vec4f, b: vec4f) -> vec4f {
    return vec4f(a.w * b.xyz + b.w * a.xyz + cross(a.xyz, b.xyz), a.w * b.w - dot(a.xyz, b.xyz));
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let frame = id.x + id.y * groups.x * 32u;
    if frame >= settings.frames {
        return;
    }
    world = worlds[frame];
    scene = frame * settings.entries;
    if settings.ending != 0u && (status[world] & settings.ending) == 0u {
        scenes[scene].w = SKIP;
        return;
    }
    let sound = kinematics();
    scenes[scene].w = select(BLANK, DRAW, sound);

    let first_shape = scene + CAMERA_ENTRIES + 2u * settings.lights;
    for (var k = 0u; k < settings.shapes; k++) {
        let link = first_shape + 2u * (settings.shapes + (shapes[k].link & ~OWN));
        var radius = shapes[k].radius;
        if (shapes[k].link & OWN) != 0u {
            radius = scenes[link + 2u].w;
        }
        let turn = scenes[link + 1u];
        scenes[first_shape + 2u * k] = vec4f(scenes[link].xyz + rotated(turn, shapes[k].position), radius);
        scenes[first_shape + 2u * k + 1u] = product(turn, shapes[k].rotation);
    }
}
