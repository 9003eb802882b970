// Stands in for manifold.wgsl and all that it needs, in a model that has no use for them.

var<private> likely_parting: vec3f;
var<private> found_parting: vec3f;

fn find_solid_contacts(phase: u32, a: Shape, b: Shape, margin: f32, share: u32, shares: u32) {}

fn solid_touch(phase: u32, a: Shape, b: Shape, index: u32) -> Touch {
    return Touch();
}
