// The pair that a lane is working on, and the choice of its narrow phase.

struct Pair {
    a: Shape,
    b: Shape,
    margin: f32,
    narrow_phase: u32,
}

// What a Shape lacks to be a Solid.
struct Form {
    size: vec3f,
    kind: u32,
    hull: u32,
}

const PLANE_CAPSULE = 0u;
const CAPSULE_CAPSULE = 1u;
const PLANE_CYLINDER = 2u;
const CAPSULE_CYLINDER = 3u;

var<private> current: Pair;
var<private> form_a: Form;
var<private> form_b: Form;

// A pair of solids must have been through `find_solid_contacts`.
fn pair_touch(index: u32) -> Touch {
    if HAS_SOLIDS && current.narrow_phase > CAPSULE_CYLINDER {
        return solid_touch(current.narrow_phase, current.a, current.b, index);
    }
    if HAS_CYLINDERS && current.narrow_phase == PLANE_CYLINDER {
        return plane_cylinder(current.a, current.b, current.margin, index);
    }
    if HAS_CYLINDERS && current.narrow_phase == CAPSULE_CYLINDER {
        return capsule_cylinder(current.a, current.b, current.margin, index);
    }
    if current.narrow_phase == CAPSULE_CAPSULE {
        return capsule_capsule(current.a, current.b, current.margin, index);
    }
    return plane_capsule(current.a, current.b, current.margin, index);
}
