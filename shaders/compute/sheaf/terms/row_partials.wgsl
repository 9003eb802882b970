// Terms for the upper levels of sum_rows: the sums of the level below.

@group(0) @binding(3) var<storage, read> below: array<Value>;

fn term(row: u32, column: u32) -> Value {
    return below[row * shape.columns + column];
}
