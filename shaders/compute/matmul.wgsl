// out = activate(a b + bias), for a of (m, k) and b of (k, n), or of (n, k) if TRANSPOSED.
//
// Follows activations.wgsl and these definitions:
//   ACROSS, DOWN      the invocations of a workgroup, along n and along m
//   ROWS, QUADS       an invocation's share of the output: 1, 2, 4 or 8 rows by 1 or 2 quads of four columns
//   DEPTH             the values of k that are staged in workgroup memory at a time: 8 or 16
//   SLICE             the values of k that one workgroup adds up. Each slice has its own (m, n) matrix in out.
//   A, B, Out         each array's element: vec4f if its rows are whole quads (X_PACKED), or else f32
//   to_out, activate, BIASED, TRANSPOSED
//
// Every element adds its products in the order of k, in blocks of BLOCK, whatever the tile and the other rows.

const BLOCK = 128u;
const INVOCATIONS = ACROSS * DOWN;
const TILE_ROWS = DOWN * ROWS;
const TILE_QUADS = ACROSS * QUADS;
const DEPTH_QUADS = DEPTH / 4u;
const A_ITEMS = TILE_ROWS * DEPTH_QUADS;
const B_ITEMS = TILE_QUADS * DEPTH;
const A_LOADS = (A_ITEMS + INVOCATIONS - 1u) / INVOCATIONS;
const B_LOADS = (B_ITEMS + INVOCATIONS - 1u) / INVOCATIONS;
const B_PITCH = TILE_QUADS + u32(TRANSPOSED); // The padding spreads transposed writes over the memory banks.

struct Sizes {
    m: u32,
    n: u32,
    k: u32,
    slices: u32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read> a: array<A>;
@group(0) @binding(2) var<storage, read> b: array<B>;
@group(0) @binding(3) var<storage, read> bias: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<Out>;

var<workgroup> a_tile: array<vec4f, A_ITEMS>;
var<workgroup> b_tile: array<vec4f, DEPTH * B_PITCH>;

// Every index into these is a constant once calls are inlined, so they live in registers.
var<private> a_next: array<vec4f, A_LOADS>;
var<private> b_next: array<vec4f, B_LOADS>;
var<private> sums: array<mat2x4f, 8>; // Of the current block, by row and quad.
var<private> totals: array<mat2x4f, 8>; // Of the blocks before it.

// The four values of a from `row` and `column` on, with zeros outside the matrix.
fn load_a(row: u32, column: u32) -> vec4f {
    var value = ZERO;
    if row < sizes.m && column < sizes.k {
        let i = row * sizes.k + column;
        if A_PACKED {
            value = vec4f(a[i / 4u]);
        } else {
            value.x = vec4f(a[i]).x;
            if column + 1u < sizes.k { value.y = vec4f(a[i + 1u]).x; }
            if column + 2u < sizes.k { value.z = vec4f(a[i + 2u]).x; }
            if column + 3u < sizes.k { value.w = vec4f(a[i + 3u]).x; }
        }
    }
    return value;
}

// The same for b as it is stored, with `height` rows of `width` values.
fn load_b(row: u32, column: u32, height: u32, width: u32) -> vec4f {
    var value = ZERO;
    if row < height && column < width {
        let i = row * width + column;
        if B_PACKED {
            value = vec4f(b[i / 4u]);
        } else {
            value.x = vec4f(b[i]).x;
            if column + 1u < width { value.y = vec4f(b[i + 1u]).x; }
            if column + 2u < width { value.z = vec4f(b[i + 2u]).x; }
            if column + 3u < width { value.w = vec4f(b[i + 3u]).x; }
        }
    }
    return value;
}

// Starts loading this invocation's part of the tiles at `k`, which arrives while the tiles before are multiplied.
fn fetch(lane: u32, top: u32, left: u32, k: u32) {
    for (var i = 0u; i < A_LOADS; i++) {
        let item = (lane + i * INVOCATIONS) % A_ITEMS;
        a_next[i] = load_a(top + item / DEPTH_QUADS, k + item % DEPTH_QUADS * 4u);
    }
    for (var i = 0u; i < B_LOADS; i++) {
        let item = (lane + i * INVOCATIONS) % B_ITEMS;
        if TRANSPOSED {
            b_next[i] = load_b(left + item / DEPTH_QUADS, k + item % DEPTH_QUADS * 4u, sizes.n, sizes.k);
        } else {
            b_next[i] = load_b(k + item / TILE_QUADS, left + item % TILE_QUADS * 4u, sizes.k, sizes.n);
        }
    }
}

fn stage(lane: u32) {
    for (var i = 0u; i < A_LOADS; i++) {
        let item = lane + i * INVOCATIONS;
        if A_ITEMS % INVOCATIONS == 0u || item < A_ITEMS {
            a_tile[item] = a_next[i];
        }
    }
    for (var i = 0u; i < B_LOADS; i++) {
        let item = lane + i * INVOCATIONS;
        if B_ITEMS % INVOCATIONS == 0u || item < B_ITEMS {
            b_tile[select(item, item % DEPTH * B_PITCH + item / DEPTH, TRANSPOSED)] = b_next[i];
        }
    }
}

// The staged b for four values of k and four columns. Entry j holds the columns at the j-th k.
fn b_square(step: u32, quad: u32) -> mat4x4f {
    let i = select(4u * step, step, TRANSPOSED) * B_PITCH + quad;
    let stride = select(1u, DEPTH_QUADS, TRANSPOSED) * B_PITCH;
    let square = mat4x4f(b_tile[i], b_tile[i + stride], b_tile[i + 2u * stride], b_tile[i + 3u * stride]);
    if TRANSPOSED {
        return transpose(square);
    }
    return square;
}

fn add_products(sum: vec4f, x: vec4f, square: mat4x4f) -> vec4f {
    return fma(x.wwww, square[3], fma(x.zzzz, square[2], fma(x.yyyy, square[1], fma(x.xxxx, square[0], sum))));
}

fn multiply_row(row: u32, start: u32, first: mat4x4f, second: mat4x4f) {
    if row < ROWS {
        let x = a_tile[start + row * DOWN * DEPTH_QUADS];
        sums[row][0] = add_products(sums[row][0], x, first);
        if QUADS > 1u {
            sums[row][1] = add_products(sums[row][1], x, second);
        }
    }
}

// Adds the products of four values of k. An invocation's rows lie DOWN apart, and its quads ACROSS apart.
fn multiply(step: u32, across: u32, down: u32) {
    if step < DEPTH_QUADS {
        let first = b_square(step, across);
        let second = b_square(step, across + (QUADS - 1u) * ACROSS);
        let start = down * DEPTH_QUADS + step;
        multiply_row(0u, start, first, second);
        multiply_row(1u, start, first, second);
        multiply_row(2u, start, first, second);
        multiply_row(3u, start, first, second);
        multiply_row(4u, start, first, second);
        multiply_row(5u, start, first, second);
        multiply_row(6u, start, first, second);
        multiply_row(7u, start, first, second);
    }
}

fn end_block(row: u32) {
    totals[row] += sums[row];
    sums[row] = mat2x4f();
}

fn load_bias(column: u32) -> vec4f {
    if !BIASED {
        return ZERO;
    }
    let i = min(column + vec4u(0u, 1u, 2u, 3u), vec4u(sizes.n - 1u));
    return vec4f(bias[i.x], bias[i.y], bias[i.z], bias[i.w]);
}

fn store_quad(slice: u32, row: u32, column: u32, sum: vec4f) {
    if slice < sizes.slices && row < sizes.m && column < sizes.n {
        let value = activate(sum);
        let i = (slice * sizes.m + row) * sizes.n + column;
        if OUT_PACKED {
            out[i / 4u] = to_out(value);
        } else {
            out[i] = to_out(value.xxxx);
            if column + 1u < sizes.n { out[i + 1u] = to_out(value.yyyy); }
            if column + 2u < sizes.n { out[i + 2u] = to_out(value.zzzz); }
            if column + 3u < sizes.n { out[i + 3u] = to_out(value.wwww); }
        }
    }
}

fn store_row(row: u32, slice: u32, top: u32, left: u32, biases: mat2x4f) {
    if row < ROWS {
        store_quad(slice, top + row * DOWN, left, totals[row][0] + biases[0]);
        if QUADS > 1u {
            store_quad(slice, top + row * DOWN, left + 4u * ACROSS, totals[row][1] + biases[1]);
        }
    }
}

@compute @workgroup_size(INVOCATIONS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let tiles_across = (sizes.n + 4u * TILE_QUADS - 1u) / (4u * TILE_QUADS);
    let tiles_down = (sizes.m + TILE_ROWS - 1u) / TILE_ROWS;
    let group = id.x + id.y * groups.x;
    let left = group % tiles_across * 4u * TILE_QUADS;
    let top = group / tiles_across % tiles_down * TILE_ROWS;
    let slice = group / tiles_across / tiles_down;
    let across = lane % ACROSS;
    let down = lane / ACROSS;

    let end = min(sizes.k, (slice + 1u) * SLICE);
    fetch(lane, top, left, slice * SLICE);
    for (var block = slice * SLICE; block < end; block += BLOCK) {
        for (var k = block; k < min(end, block + BLOCK); k += DEPTH) {
            stage(lane);
            workgroupBarrier();
            fetch(lane, top, left, k + DEPTH);
            multiply(0u, across, down);
            multiply(1u, across, down);
            multiply(2u, across, down);
            multiply(3u, across, down);
            workgroupBarrier();
        }
        end_block(0u);
        end_block(1u);
        end_block(2u);
        end_block(3u);
        end_block(4u);
        end_block(5u);
        end_block(6u);
        end_block(7u);
    }

    let row = top + down;
    let column = left + 4u * across;
    let biases = mat2x4f(load_bias(column), load_bias(column + 4u * ACROSS));
    store_row(0u, slice, row, column, biases);
    store_row(1u, slice, row, column, biases);
    store_row(2u, slice, row, column, biases);
    store_row(3u, slice, row, column, biases);
    store_row(4u, slice, row, column, biases);
    store_row(5u, slice, row, column, biases);
    store_row(6u, slice, row, column, biases);
    store_row(7u, slice, row, column, biases);
}
