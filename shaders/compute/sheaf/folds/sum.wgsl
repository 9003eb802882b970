// Makes reduce_nodes add.

fn neutral() -> Value {
    return Value();
}

fn combine(a: Value, b: Value) -> Value {
    return a + b;
}
