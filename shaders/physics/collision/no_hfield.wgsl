// Stands in for prism.wgsl, hfield_edges.wgsl and hfield.wgsl in a model without height fields.

fn prism_vector(k: u32) -> vec3f {
    return vec3f();
}

fn prism_extreme(direction: vec3f) -> Extreme {
    return Extreme();
}

fn on_surface(b: Solid, ids: vec3u, found: Meeting, margin: f32) -> Surfaced {
    return Surfaced();
}

fn enter_field(a: ptr<function, Solid>, b: ptr<function, Solid>, margin: f32, share: u32) {}

fn next_prism(b: Solid, margin: f32, shares: u32) -> bool {
    return false;
}

fn hold_in_reserve(meeting: Meeting) {}

fn gather_manifold(nearness: f32) {}

fn terrain_touch(a: Shape, b: Shape, index: u32) -> Touch {
    return Touch();
}
