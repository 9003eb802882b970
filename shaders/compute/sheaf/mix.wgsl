// Makes new vectors as linear combinations of a block Q and of its image L Q.

struct Block {
    size: u32,    // Vectors in Q.
    length: u32,  // Of each vector.
}

@group(0) @binding(0) var<uniform> block: Block;
@group(0) @binding(1) var<storage, read_write> mixed: array<f32>;
// For each new vector and each vector of the block, the factors of that vector and of its image.
@group(0) @binding(2) var<storage, read> factors: array<vec2f>;
@group(0) @binding(3) var<storage, read> basis: array<f32>;
@group(0) @binding(4) var<storage, read> image: array<f32>;

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i < arrayLength(&mixed) {
        let first = (i / block.length) * block.size;
        let column = i % block.length;
        var sum = 0.0;
        for (var j = 0u; j < block.size; j++) {
            let at = j * block.length + column;
            sum += dot(factors[first + j], vec2f(basis[at], image[at]));
        }
        mixed[i] = sum;
    }
}
