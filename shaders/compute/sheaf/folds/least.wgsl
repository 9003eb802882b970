// Makes reduce_nodes take the least of finite values.

fn neutral() -> f32 {
    return 0x1.fffffep+127f;
}

fn combine(a: f32, b: f32) -> f32 {
    return min(a, b);
}
