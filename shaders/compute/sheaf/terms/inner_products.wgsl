// Terms for sum_rows, with a row for each listed pair of vectors. The image is numbered after the basis.

@group(0) @binding(3) var<storage, read> pairs: array<vec2u>;
@group(0) @binding(4) var<storage, read> basis: array<f32>;
@group(0) @binding(5) var<storage, read> image: array<f32>;

fn element(vector: u32, column: u32) -> f32 {
    let at = vector * shape.columns + column;
    if at < arrayLength(&basis) {
        return basis[at];
    }
    return image[at - arrayLength(&basis)];
}

fn term(row: u32, column: u32) -> f32 {
    let pair = pairs[row];
    return element(pair.x, column) * element(pair.y, column);
}
