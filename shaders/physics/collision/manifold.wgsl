// Chooses the narrow phase for a pair with a box, an ellipsoid, a mesh, a height field or two cylinders, and hands out
// its contacts. The constants that begin with HAS_ leave out those that the model does not need.

const PLANE_SOLID = 4u;  // as in narrowphase.py
const CAPSULE_BOX = 5u;
const BOX_BOX = 6u;
const CONVEX = 7u;
const TERRAIN = 8u;
const NEAREST = 9u;  // as CONVEX, with only the one contact where the two are nearest

fn solid_of(shape: Shape, form: Form, origin: vec3f) -> Solid {
    let frame = mat3x3f(shape.side, cross(shape.axis, shape.side), shape.axis);
    return Solid(shape.centre - origin, frame, form.size, select(0.0, shape.radius, form.kind < ELLIPSOID), form.kind, form.hull);
}

fn find_manifold(phase: u32, a: Solid, b: Solid, margin: f32) {
    manifold_count = 0u;
    var overlay = Overlay();
    if HAS_PLANE_SOLID && phase == PLANE_SOLID {
        plane_solid(a, b, margin);
    } else if HAS_CAPSULE_BOX && phase == CAPSULE_BOX {
        capsule_box(a, b, margin);
    } else if HAS_BOX_BOX && phase == BOX_BOX {
        overlay = box_box(a, b, margin);
    } else if HAS_CONVEX && phase >= CONVEX {
        overlay = convex_convex(a, b, margin);
    }
    if (HAS_BOX_BOX || HAS_CONVEX) && overlay.base.corners != 0u && !(HAS_NEAREST && phase == NEAREST) {
        // The overlay's contacts replace the single one, unless it has none.
        let single = manifold_count;
        manifold_count = 0u;
        overlay_contacts(a, b, overlay, margin, phase == BOX_BOX);
        manifold_count = max(manifold_count, single);
    }
}

// Positions are measured from b meanwhile, to keep their precision. Of a height field's prisms, it takes one in every
// `shares`, from the `share`th on.
fn find_solid_contacts(phase: u32, a: Shape, b: Shape, margin: f32, share: u32, shares: u32) {
    let on_terrain = HAS_TERRAIN && phase == TERRAIN;
    var first = solid_of(a, form_a, b.centre);
    var second = solid_of(b, form_b, b.centre);
    if on_terrain {
        enter_field(&first, &second, margin, share);
    }
    // One call serves a pair of solids and every prism, since a driver compiles each call anew.
    while !on_terrain || next_prism(second, margin, shares) {
        find_manifold(phase, first, second, margin);
        if !on_terrain {
            break;
        }
        gather_manifold(form_a.size.x);
    }
}

// Hands out what `find_solid_contacts` found. It is called as the pair functions of narrow.wgsl are.
fn solid_touch(phase: u32, a: Shape, b: Shape, index: u32) -> Touch {
    if HAS_TERRAIN && phase == TERRAIN {
        return terrain_touch(a, b, index);
    }
    if index >= manifold_count {
        return Touch();
    }
    let normal = select(manifold_normal, manifold_first_normal, index == 0u);
    return Touch(true, index + 1u < manifold_count, b.centre + manifold[index].xyz, manifold[index].w, normal, narrow_tangent(normal));
}
