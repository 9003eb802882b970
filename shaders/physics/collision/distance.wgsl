// The signed distance of two shapes, for the sensors of distances.py. It needs pair.wgsl.

var<private> measured: Touch;

// Sets `measured` to the deepest contact of `current`. Its distance is the margin, if there is none within that.
fn measure_pair() {
    measured = Touch();
    measured.distance = current.margin;
    if HAS_SOLIDS && current.narrow_phase > CAPSULE_CYLINDER {
        find_solid_contacts(current.narrow_phase, current.a, current.b, current.margin, 0u, 1u);
    }
    for (var index = 0u; index < 4u; index++) {
        let touch = pair_touch(index);
        if touch.found && touch.distance < measured.distance {
            measured = touch;
        }
        if !touch.more {
            break;
        }
    }
}
