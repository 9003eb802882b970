// Draws frames by casting a ray through each pixel. A workgroup draws a tile, after finding the shapes in its view.

override TRIANGLES: bool;  // The model has meshes or height fields.
override SHADOWS: bool;
override OWN_SHAPES = false;  // whether any has the bit OWN

const TILE = 8u;
const MOST_SHAPES = 16384u;
const MOST_LIGHTS = 8u;
const LAYERS = 6u;  // of surfaces that one ray sees through each other

// The bits of `settings.outputs`.
const COLOUR = 1u;
const DEPTH = 2u;
const SEGMENTATION = 4u;

struct Light {
    diffuse: vec3f,
    directional: u32,
    specular: vec3f,
    casts_shadows: u32,
    ambient: vec3f,
    cutoff: f32,  // the cosine of the cone's half angle
    attenuation: vec3f,
    exponent: f32,
}

struct Settings {
    corner: vec2f,  // the top left of the image plane, which is at a depth of 1 unless the view is orthographic
    pixel: vec2f,  // a step right and down on it
    size: vec2u,
    near: f32,
    far: f32,
    perspective: f32,  // 1 or 0
    frames: u32,
    entries: u32,  // in a scene
    lights: u32,
    shapes: u32,
    sky: u32,
    samples: u32,
    outputs: u32,
    first_tile: u32,  // of this dispatch
    light: array<Light, MOST_LIGHTS>,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> shapes: array<Shape>;
@group(0) @binding(2) var<storage, read> geometry: array<vec4u>;
@group(0) @binding(3) var<storage, read> texels: array<u32>;
@group(0) @binding(4) var<storage, read> scenes: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> colours: array<u32>;
@group(0) @binding(6) var<storage, read_write> depths: array<f32>;
@group(0) @binding(7) var<storage, read_write> geoms: array<i32>;

var<workgroup> in_view: array<atomic<u32>, 512>;  // a bit for each of MOST_SHAPES

var<private> scene: u32;

struct Hit {
    distance: f32,
    triangle: u32,
    shape: u32,
}

struct Seen {
    colour: vec3f,
    depth: f32,
    geom: i32,
}

fn camera_axes() -> mat3x3f {
    return mat3x3f(scenes[scene].xyz, scenes[scene + 1u].xyz, scenes[scene + 2u].xyz);
}

fn size_of(k: u32) -> vec3f {
    if OWN_SHAPES && (shapes[k].link & OWN) != 0u {
        return scenes[placed(settings.shapes + (shapes[k].link & ~OWN)) + 2u].xyz;
    }
    return shapes[k].size;
}

fn colour_of(k: u32) -> vec3f {
    if OWN_SHAPES && (shapes[k].link & OWN) != 0u {
        return scenes[placed(settings.shapes + (shapes[k].link & ~OWN)) + 3u].rgb;
    }
    return shapes[k].colour.rgb;
}

// Where a shape's centre and radius are. Its rotation comes next.
fn placed(k: u32) -> u32 {
    return scene + CAMERA_ENTRIES + 2u * (settings.lights + k);
}

fn in_frame_of(k: u32, ray: Ray) -> Ray {
    let turn = scenes[placed(k) + 1u];
    return Ray(unrotated(turn, ray.start - scenes[placed(k)].xyz), unrotated(turn, ray.direction));
}

// Distances along it are depths.
fn ray_through(pixel: vec2f) -> Ray {
    let point = settings.corner + settings.pixel * pixel;
    let slope = point * settings.perspective;
    return Ray(camera_axes() * vec3f(point - slope, 0.0), camera_axes() * vec3f(slope, -1.0));
}

// How much larger the view is at a depth than on the image plane.
fn spread(depth: f32) -> f32 {
    return select(1.0, depth, settings.perspective != 0.0);
}

fn may_cover(k: u32, tile: vec2u) -> bool {
    let ball = scenes[placed(k)];
    let centre = ball.xyz * camera_axes();
    let a = settings.corner + settings.pixel * vec2f(tile * TILE);
    let b = a + settings.pixel * f32(TILE);
    let edges = vec4f(min(a, b), max(a, b));
    let beyond = (edges * spread(-centre.z) - centre.xyxy) * vec4f(1.0, 1.0, -1.0, -1.0);
    return all(beyond <= ball.w * sqrt(1.0 + edges * edges * settings.perspective)) && centre.z < ball.w;
}

fn first_hit(ray: Ray, near: f32) -> Hit {
    var hit = Hit(settings.far, 0u, MOST_SHAPES);
    for (var first = 0u; first < settings.shapes; first += 32u) {
        for (var bits = atomicLoad(&in_view[first / 32u]); bits != 0u; bits &= bits - 1u) {
            let k = first + firstTrailingBit(bits);
            let entry = shape_entry(k, in_frame_of(k, ray), near, hit.distance);
            if entry.distance > near && entry.distance < hit.distance {
                hit = Hit(entry.distance, entry.triangle, k);
            }
        }
    }
    return hit;
}

// Along a unit direction. Planes and whatever is transparent cast no shadow.
fn is_blocked(ray: Ray, far: f32) -> bool {
    for (var k = 0u; k < settings.shapes; k++) {
        let ball = scenes[placed(k)];
        let aside = cross(ball.xyz - ray.start, ray.direction);
        if dot(aside, aside) < ball.w * ball.w && shapes[k].kind != PLANE && shapes[k].colour.a >= 1.0 {
            let distance = shape_entry(k, in_frame_of(k, ray), 0.0, far).distance;
            if distance > 0.0 && distance < far {
                return true;
            }
        }
    }
    return false;
}

// OpenGL's fixed lighting, which MuJoCo's lights and materials are written for. `lift` clears the surface.
fn lit(k: u32, point: vec3f, normal: vec3f, to_eye: vec3f, lift: f32) -> vec3f {
    let colour = colour_of(k);
    var together = shapes[k].emission * colour;
    var apart = vec3f(0.0);  // MuJoCo draws each light that may cast shadows by itself, and adds the pictures.
    for (var n = 0u; n < settings.lights; n++) {
        let light = settings.light[n];
        let beam = scenes[scene + CAMERA_ENTRIES + 2u * n + 1u].xyz;
        var to_light = -beam;
        var distance = settings.far;
        var strength = 1.0;
        if light.directional == 0u {
            to_light = scenes[scene + CAMERA_ENTRIES + 2u * n].xyz - point;
            distance = max(length(to_light), TINY);
            to_light /= distance;
            let along = -dot(to_light, beam);
            let fading = max(dot(light.attenuation, vec3f(1.0, distance, distance * distance)), TINY);
            strength = select(0.0, pow(max(along, TINY), light.exponent) / fading, along >= light.cutoff);
        }
        together += strength * light.ambient * colour;
        let facing = dot(normal, to_light);
        if facing <= 0.0 || strength == 0.0 {
            continue;
        }
        let halfway = to_light + to_eye;
        let glint = max(dot(normal, halfway) * inverseSqrt(max(dot(halfway, halfway), TINY)), TINY);
        let mirrored = pow(glint, shapes[k].shininess) * shapes[k].specular * light.specular;
        let given = strength * (facing * light.diffuse * colour + mirrored);
        if light.casts_shadows == 0u {
            together += given;
        } else if !SHADOWS || !is_blocked(Ray(point + normal * lift, to_light), distance) {
            apart += saturate(given);
        }
    }
    return saturate(together) + apart;
}

fn surface_colour(ray: Ray, hit: Hit) -> vec4f {
    let k = hit.shape;
    let local = in_frame_of(k, ray);
    let point = local.start + local.direction * hit.distance;
    var outward = vec3f(0.0);
    var own = vec2f(0.0);
    if TRIANGLES && shapes[k].kind == MESH {
        let weights = corner_weights(local, hit.triangle);
        outward = triangle_normal(hit.triangle, weights);
        if shapes[k].mapping == CORNERS {
            own = triangle_coordinates(hit.triangle, weights);
        }
    } else {
        outward = shape_normal(k, point);
    }
    outward *= inverseSqrt(max(dot(outward, outward), 1e-30));
    let normal = rotated(scenes[placed(k) + 1u], outward);
    let to_eye = -normalize(ray.direction);
    let width = settings.pixel.x * spread(hit.distance);
    let shade = lit(k, ray.start + ray.direction * hit.distance, normal, to_eye, 0.2 * width);
    let colour = vec4f(shade, shapes[k].colour.a);
    if shapes[k].texture == 0u {
        return colour;
    }
    let slant = max(abs(dot(normal, to_eye)), 0.01) * select(1.0, 2.0, settings.samples > 1u);
    let spot = shape_spot(k, point, outward, own);
    return colour * sampled(shapes[k].texture, spot, width * shapes[k].texels_per_metre / slant);
}

fn sky_colour(direction: vec3f) -> vec3f {
    if settings.sky == 0u {
        return vec3f(0.0);
    }
    let width = settings.pixel.x * settings.perspective * 0.5 * f32(texels[settings.sky]);
    return sampled(settings.sky, cube_spot(vec3f(direction.xz, -direction.y)), width).rgb;
}

// Sites show in colour only. `wants_geom` looks on past them for the first geom.
fn look(ray: Ray, wants_geom: bool) -> Seen {
    var seen = Seen(vec3f(0.0), settings.far, -1);
    var clear = f32(settings.outputs & COLOUR);  // the share of the colour that is still to come
    var near = settings.near;
    for (var layer = 0u; layer < LAYERS && (clear > 0.0 || (wants_geom && seen.geom < 0)); layer++) {
        let hit = first_hit(ray, near);
        if hit.shape == MOST_SHAPES {
            break;
        }
        if seen.geom < 0 && shapes[hit.shape].geom >= 0 {
            seen.depth = hit.distance;
            seen.geom = shapes[hit.shape].geom;
        }
        if clear > 0.0 {
            let colour = surface_colour(ray, hit);
            let cover = select(colour.a, 1.0, shapes[hit.shape].colour.a >= 1.0);
            seen.colour += clear * cover * saturate(colour.rgb);
            clear *= 1.0 - cover;
        }
        near = hit.distance * 1.00001;
    }
    if clear > 0.0 {
        seen.colour += clear * sky_colour(ray.direction);
    }
    return seen;
}

// The centre comes first, and alone gives depth and segmentation. No two of the five share a row or a column.
fn sample_offset(sample: u32) -> vec2f {
    return (vec2f((vec2u(sample, 2u * sample) + 2u) % 5u) + 0.5) / 5.0;
}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let tiles = (settings.size + TILE - 1u) / TILE;
    let index = settings.first_tile + group.x + group.y * groups.x;
    let frame = index / (tiles.x * tiles.y);
    let tile = vec2u(index % tiles.x, index / tiles.x % tiles.y);
    scene = min(frame, settings.frames - 1u) * settings.entries;
    let order = select(SKIP, scenes[scene].w, frame < settings.frames);
    let count = select(0u, settings.shapes, order == DRAW);

    for (var word = lane; word * 32u < count; word += TILE * TILE) {
        atomicStore(&in_view[word], 0u);
    }
    workgroupBarrier();
    for (var k = lane; k < count; k += TILE * TILE) {
        if may_cover(k, tile) {
            atomicOr(&in_view[k / 32u], 1u << (k % 32u));
        }
    }
    workgroupBarrier();

    let pixel = tile * TILE + vec2u(lane % TILE, lane / TILE);
    if order == SKIP || any(pixel >= settings.size) {
        return;
    }
    var seen = Seen(vec3f(0.0), 0.0, -1);
    for (var sample = 0u; sample < select(0u, settings.samples, order == DRAW); sample++) {
        let part = look(ray_through(vec2f(pixel) + sample_offset(sample)), sample == 0u && settings.outputs > COLOUR);
        seen.colour += part.colour;
        if sample == 0u {
            seen.depth = part.depth;
            seen.geom = part.geom;
        }
    }
    let slot = (frame * settings.size.y + pixel.y) * settings.size.x + pixel.x;
    if (settings.outputs & COLOUR) != 0u {
        colours[slot] = pack4x8unorm(vec4f(seen.colour / f32(settings.samples), 0.0));
    }
    if (settings.outputs & DEPTH) != 0u {
        depths[slot] = seen.depth;
    }
    if (settings.outputs & SEGMENTATION) != 0u {
        geoms[slot] = seen.geom;
    }
}
