// Stands in for implicit.wgsl under the other integrators.

fn keep_link_motions() {}

fn differentiate_bias() {}

fn solve_implicit() {}
