// Finds a world's contacts. The lanes share out the pairs for a test of bounding spheres, then those that pass it for
// the narrow phases. Contacts are listed as they turn up and then sorted by key, so their order is not left to chance.
//
// collision.py lays out the geoms and the pairs.

// The quads of a geom in the table. Vectors are in its link's frame, but for the box, which is in its own.
const GEOM_POSITION = 0u;  // and its link and tree
const GEOM_AXIS = 1u;  // and its radius
const GEOM_SIDE = 2u;  // and its half length
const GEOM_SIZE = 3u;  // and its hull
const GEOM_BOX_CENTRE = 4u;  // and its type
const GEOM_BOX_SIZE = 5u;  // and the radius that the box is grown by
const GEOM_SPHERE = 6u;  // a bounding sphere; for a ground, its highest level in w
const GEOM_QUADS = 7u;

// A pair is a word: two geoms of 10 bits each, the narrow phase, and this bit if the first is a plane or a height field.
const ON_GROUND = 1u << 24u;

// The quads of a contact. While they are unsorted, the first three hold nothing, and these three stand in for them.
const FOUND_POSITION = 4u;  // and its key
const FOUND_NORMAL = 5u;  // and its depth
const FOUND_TANGENT = 6u;  // and 1 if it is to be dropped

var<workgroup> candidate_count: atomic<u32>;  // Those on a height field count in the upper half, and are listed from the end.
var<workgroup> found_count: atomic<u32>;
var<private> faults: u32;

fn geom_quad(geom: u32, k: u32) -> vec4f {
    var quad = bitcast<vec4f>(table_quads[GEOM_TABLE + GEOM_QUADS * geom + k]);
    if HAS_VARIED_GEOMS && geom_shift(geom) != 0u {  // the first cell of the world's own changes to it
        let cell = geom_shift(geom) + 4u * k;
        quad += vec4f(varied(cell), varied(cell + 1u), varied(cell + 2u), varied(cell + 3u));
    }
    return quad;
}

fn geom_word(geom: u32, k: u32) -> u32 {
    return table_quads[GEOM_TABLE + GEOM_QUADS * geom + k].w;
}

fn geoms_in(word: u32) -> vec2u {
    return vec2u(word & 1023u, (word >> 10u) & 1023u);
}

struct Mount {
    rotation: mat3x3f,
    position: vec3f,
}

// A geom's link, measured from any origin.
fn mount_of(geom: u32, origin: Vec) -> Mount {
    let word = geom_word(geom, GEOM_POSITION);
    let pose = link_pose(i32(word & 0xffffu) - 1);
    let rotation = mat3x3f(vec3f(pose.rotation[0]), vec3f(pose.rotation[1]), vec3f(pose.rotation[2]));
    return Mount(rotation, vec3f((origins(word >> 16u).xyz - origin) + pose.position));
}

// Spheres are measured from the first tree, and allow for the rounding of that. A ground is its normal and its height.
fn place_spheres() {
    for (var geom = lane; geom < GEOMS; geom += LANES) {
        let mount = mount_of(geom, origins(1u).xyz);
        let local = geom_quad(geom, GEOM_SPHERE);
        let centre = mount.position + mount.rotation * local.xyz;
        var bounds = vec4f(centre, local.w + 1e-6 * dot(abs(centre), vec3f(1.0)));
        if geom_word(geom, GEOM_BOX_CENTRE) <= 1u {
            let normal = mount.rotation * geom_quad(geom, GEOM_AXIS).xyz;
            bounds = vec4f(normal, bounds.w + dot(normal, centre));
        }
        set_spheres(geom, Quad(bounds));
    }
}

fn list_candidates(first: u32, end: u32) {
    for (var pair = first + lane; pair < end; pair += LANES) {
        let word = table[PAIR_TABLE + pair];
        let a = vec4f(spheres(geoms_in(word).x));
        let b = vec4f(spheres(geoms_in(word).y));
        let offset = b.xyz - a.xyz;
        let reach = a.w + b.w;
        if select(dot(offset, offset) < reach * reach, dot(a.xyz, b.xyz) < reach, (word & ON_GROUND) != 0u) {
            let on_hfield = HFIELD_LANES > 0u && ((word >> 20u) & 15u) == HFIELD_PHASE;
            let count = atomicAdd(&candidate_count, select(1u, 1u << 16u, on_hfield));
            let at = select(count & 0xffffu, CANDIDATES - 1u - (count >> 16u), on_hfield);
            if at < CANDIDATES {
                set_candidates(at, Real(pair));
            }
        }
    }
}

fn shape_of(geom: u32, origin: Vec) -> Shape {
    let mount = mount_of(geom, origin);
    let axis = geom_quad(geom, GEOM_AXIS);
    let side = geom_quad(geom, GEOM_SIDE);
    let centre = mount.position + mount.rotation * geom_quad(geom, GEOM_POSITION).xyz;
    var shape = Shape(centre, mount.rotation * axis.xyz, mount.rotation * side.xyz, axis.w, side.w);
    if geom_word(geom, GEOM_BOX_CENTRE) == PLANE {
        shape.centre = shape.axis * dot(shape.axis, centre);  // A plane's own centre may be kilometres away.
    }
    return shape;
}

// Whether a face of either geom's bounding box parts the two.
fn boxes_apart(a: u32, b: u32) -> bool {
    let frame_a = mat3x3f(current.a.side, cross(current.a.axis, current.a.side), current.a.axis);
    let frame_b = mat3x3f(current.b.side, cross(current.b.axis, current.b.side), current.b.axis);
    let size_a = geom_quad(a, GEOM_BOX_SIZE);
    let size_b = geom_quad(b, GEOM_BOX_SIZE);
    let offset = (current.b.centre - current.a.centre) + frame_b * geom_quad(b, GEOM_BOX_CENTRE).xyz - frame_a * geom_quad(a, GEOM_BOX_CENTRE).xyz;
    let turn = transpose(frame_a) * frame_b;
    let spread = mat3x3f(abs(turn[0]), abs(turn[1]), abs(turn[2]));
    let gaps = max(abs(offset * frame_a) - size_a.xyz - spread * size_b.xyz, abs(offset * frame_b) - size_b.xyz - size_a.xyz * spread);
    return any(gaps > vec3f(size_a.w + size_b.w + max(current.margin, 0.0)));
}

// Sets `current`, and says whether the pair may touch.
fn load_pair(pair: u32) -> bool {
    let word = table[PAIR_TABLE + pair];
    let a = geoms_in(word).x;
    let b = geoms_in(word).y;
    let origin = origins(pair_tree(pair)).xyz;
    let phase = (word >> 20u) & 15u;
    current = Pair(shape_of(a, origin), shape_of(b, origin), pair_margin(pair) + clearance(phase), phase);
    if (!HAS_SOLIDS && !HAS_CYLINDERS) || current.narrow_phase < CAPSULE_CYLINDER {
        return true;
    }
    let size_a = select(geom_quad(a, GEOM_SIZE).xyz, vec3f(pair_nearness(pair), 0.0, 0.0), current.narrow_phase == HFIELD_PHASE);
    form_a = Form(size_a, geom_word(a, GEOM_BOX_CENTRE), geom_word(a, GEOM_SIZE));
    form_b = Form(geom_quad(b, GEOM_SIZE).xyz, geom_word(b, GEOM_BOX_CENTRE), geom_word(b, GEOM_SIZE));
    return (word & ON_GROUND) != 0u || !boxes_apart(a, b);
}

fn list_contacts(pair: u32) {
    for (var index = 0u; index < (1u << KEY_BITS); index++) {
        let touch = pair_touch(index);
        var depth = Real();
        if touch.found {
            depth = touch_depth(pair, touch);
        }
        if touch.found && (!EXACT_DEPTH || depth > 0.0) {
            let c = atomicAdd(&found_count, 1u);
            if c < CONTACT_ROOM {
                set_contact(c, FOUND_POSITION, Quad(Vec(touch.position), Real((pair << KEY_BITS) + index)));
                set_contact(c, FOUND_NORMAL, Quad(Vec(touch.normal), depth));
                set_contact(c, FOUND_TANGENT, Quad(Vec(touch.tangent), 0.0));
            }
        }
        if !touch.more {
            break;
        }
    }
}

// Most searches end with a direction that parts the pair, and it usually still does in the next step.
fn find_contacts_of_solids(pair: u32) {
    let remembers = PARTINGS > 0u && current.narrow_phase == CONVEX_PHASE;
    let place = pair % max(PARTINGS, 1u);
    likely_parting = select(vec3f(), vec3f(partings(place).xyz), remembers);
    found_parting = vec3f();
    find_solid_contacts(current.narrow_phase, current.a, current.b, current.margin, lane % max(HFIELD_LANES, 1u), HFIELD_LANES);
    if remembers {
        set_partings(place, Quad(Vec(found_parting), 0.0));
    }
}

// A pair with a height field takes HFIELD_LANES neighbouring lanes, which share out its prisms.
fn narrow_phases(on_hfield: u32, others: u32) {
    let shares = on_hfield * HFIELD_LANES;
    for (var first = 0u; first < shares + others; first += LANES) {
        let item = first + lane;
        let is_share = item < shares;
        var pair = 0u;
        var busy = item < shares + others;
        if busy {
            pair = u32(candidates(select(item - shares, CANDIDATES - 1u - item / max(HFIELD_LANES, 1u), is_share)));
            busy = load_pair(pair);
        }
        if HAS_SOLIDS && busy && current.narrow_phase > CAPSULE_CYLINDER {
            find_contacts_of_solids(pair);
        }
        if HFIELD_LANES > 0u && first < shares {
            merge_shares(is_share);
            busy &= !is_share || lane % max(HFIELD_LANES, 1u) == 0u;
        }
        if busy {
            list_contacts(pair);
        }
    }
}

// Past `max_contacts`, the shallowest go.
fn drop_shallowest(count: u32) {
    for (var c = lane; c < count; c += LANES) {
        let depth = contact(c, FOUND_NORMAL).w;
        let key = contact(c, FOUND_POSITION).w;
        var deeper = 0u;
        for (var other = 0u; other < count; other++) {
            let rival = contact(other, FOUND_NORMAL).w;
            deeper += u32(rival > depth || (rival == depth && contact(other, FOUND_POSITION).w < key));
        }
        set_contact(c, FOUND_TANGENT, Quad(contact(c, FOUND_TANGENT).xyz, select(Real(), 1.0, deeper >= MAX_CONTACTS)));
    }
}

fn sort_contacts(count: u32) {
    for (var c = lane; c < count; c += LANES) {
        let position = contact(c, FOUND_POSITION);
        var rank = 0u;
        for (var other = 0u; other < count; other++) {
            rank += u32(contact(other, FOUND_POSITION).w < position.w && (MAX_CONTACTS == CONTACT_ROOM || contact(other, FOUND_TANGENT).w == 0.0));
        }
        let tangent = contact(c, FOUND_TANGENT);
        if tangent.w == 0.0 {
            place_contact(rank, position, contact(c, FOUND_NORMAL), tangent.xyz);
        }
    }
}

// Gives the number of contacts.
fn collide() -> u32 {
    place_spheres();
    var first = 0u;
    var window = min(PAIRS, 0xffffu);  // So many pairs are tested at once. If too many of them pass, it tries half.
    atomicStore(&found_count, 0u);
    while first < PAIRS {
        atomicStore(&candidate_count, 0u);
        sync();
        list_candidates(first, min(first + window, PAIRS));
        sync();
        let listed = workgroupUniformLoad(&candidate_count);
        if (listed >> 16u) + (listed & 0xffffu) > CANDIDATES {
            window /= 2u;
        } else {
            narrow_phases(listed >> 16u, listed & 0xffffu);
            first += window;
        }
    }
    var count = workgroupUniformLoad(&found_count);
    if count > CONTACT_ROOM {  // Which contacts were lost is a matter of chance, so the world cannot go on.
        faults |= STATUS_CONTACT_OVERFLOW | STATUS_DIVERGED;
        count = 0u;
    }
    sync();
    if count > MAX_CONTACTS {
        faults |= STATUS_CONTACT_OVERFLOW;
        drop_shallowest(count);
        sync();
    }
    sort_contacts(count);
    sync();
    return min(count, MAX_CONTACTS);
}
