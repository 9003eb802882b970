// One level of a dot product: each workgroup adds up 4,096 terms in a fixed order.

const GROUP = 256u;

override PRODUCTS: bool = true; // The first level multiplies x by y. Later ones add up the sums in x.

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> y: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;

var<workgroup> partial: array<f32, GROUP>;

fn term(at: u32) -> f32 {
    let i = min(at, arrayLength(&x) - 1u);
    var value = x[i];
    if PRODUCTS {
        value *= y[i];
    }
    return select(0.0, value, i == at);
}

fn four_terms(i: u32) -> f32 {
    return (term(i) + term(i + GROUP)) + (term(i + 2u * GROUP) + term(i + 3u * GROUP));
}

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let group = id.x + id.y * groups.x;
    let i = group * 16u * GROUP + lane;
    partial[lane] = (four_terms(i) + four_terms(i + 4u * GROUP))
        + (four_terms(i + 8u * GROUP) + four_terms(i + 12u * GROUP));
    for (var width = GROUP / 4u; width > 0u; width /= 4u) {
        workgroupBarrier();
        if lane < width {
            partial[lane] = (partial[lane] + partial[lane + width])
                + (partial[lane + 2u * width] + partial[lane + 3u * width]);
        }
    }
    if lane == 0u && group < arrayLength(&sums) {
        sums[group] = partial[0];
    }
}
