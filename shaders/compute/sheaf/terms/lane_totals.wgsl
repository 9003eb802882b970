// Terms for sum_rows, with four rows to a world: a lane's energy, or if COUNTING the number of its entries.

@group(0) @binding(3) var<storage, read> lanes: array<i32>;
@group(0) @binding(4) var<storage, read> energies: array<f32>;

fn term(row: u32, column: u32) -> Value {
    let at = (row / 4u) * shape.columns + column;
    if u32(lanes[at]) != row % 4u {
        return Value();
    }
    return Value(select(energies[at], 1.0, COUNTING));
}
