// Stands in for manifold.wgsl and all that it needs, in a model that has no use for them.

fn solid_touch(phase: u32, a: Shape, b: Shape, margin: f32, index: u32) -> Touch {
    return Touch();
}
