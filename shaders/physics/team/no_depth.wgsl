// Stands in for depth.wgsl in float32.

const EXACT_DEPTH = false;

fn place_links_exactly() {}

fn clearance(narrow_phase: u32) -> f32 {
    return 0.0;
}

fn touch_depth(pair: u32, touch: Touch) -> Real {
    return Real(current.margin - touch.distance);
}
