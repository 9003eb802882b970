// Stands in for noslip.wgsl in a model that does not ask for it.

fn begin_noslip() -> bool {
    return false;
}

fn noslip() {}
