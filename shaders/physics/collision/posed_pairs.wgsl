// Runs manifold.wgsl alone, on pairs of shapes that are already posed, so that it can be compared with MuJoCo.

@group(0) @binding(0) var<storage, read> table: array<u32>;
@group(0) @binding(1) var<storage, read> pairs: array<f32>;  // two shapes and forms, the narrow phase, the margin
@group(0) @binding(2) var<storage, read_write> contacts: array<vec4f>;  // position, distance, normal, whether found

fn table_word(i: u32) -> u32 {
    return table[i];
}

fn vector_at(at: u32) -> vec3f {
    return vec3f(pairs[at], pairs[at + 1u], pairs[at + 2u]);
}

fn shape_at(at: u32) -> Shape {
    return Shape(vector_at(at), vector_at(at + 3u), vector_at(at + 6u), pairs[at + 9u], 0.0);
}

fn form_at(at: u32) -> Form {
    return Form(vector_at(at + 10u), u32(pairs[at + 13u]), u32(pairs[at + 14u]));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = 32u * id.x;
    if row >= arrayLength(&pairs) {
        return;
    }
    let slots = arrayLength(&contacts) / (arrayLength(&pairs) / 16u);
    form_a = form_at(row);
    form_b = form_at(row + 15u);
    current = Pair(shape_at(row), shape_at(row + 15u), pairs[row + 31u], u32(pairs[row + 30u]));
    find_solid_contacts(current.narrow_phase, current.a, current.b, current.margin, 0u, 1u);
    for (var index = 0u; index < slots; index++) {
        let touch = solid_touch(current.narrow_phase, current.a, current.b, index);
        contacts[2u * (slots * id.x + index)] = vec4f(touch.position, touch.distance);
        contacts[2u * (slots * id.x + index) + 1u] = vec4f(touch.normal, f32(touch.found));
        if !touch.more {
            break;
        }
    }
    if loops_were_cut(table[0]) {
        contacts[2u * slots * id.x + 1u].w = -1.0;
    }
}
