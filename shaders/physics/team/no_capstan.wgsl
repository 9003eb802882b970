// Stands in for capstan.wgsl in a model without capstan friction.

fn move_capstans(share: Real, taken: bool) {}

fn capstans_switch() -> bool {
    return false;
}

fn capstans_slope(share: Real) -> vec2<Real> {
    return vec2<Real>();
}

fn add_capstans(row: HessianRow, stiffen: bool) -> Real {
    return 0.0;
}
