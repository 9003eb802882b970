// Terms for sum_rows: weighted squares of the residuals' components. A row is one edge or one world.

fn term(row: u32, column: u32) -> f32 {
    let flat_edge = row * (shape.columns / graph.rows) + column / graph.rows;
    let edge = flat_edge % graph.edges;
    let weight = weights[edge];
    if weight == 0.0 {
        return 0.0;
    }
    let r = vec4f(residual(flat_edge / graph.edges, edge, column % graph.rows));
    return select(weight * r.x * r.x, dot(weight * r, r), PACKED);
}
