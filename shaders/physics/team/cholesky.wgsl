// The Hessian, and Cholesky's method on it, in tiles of 4 x 4. A quad is one row of a tile.
//
// A row of tiles is stored from its first tile that can be nonzero up to the diagonal; elimination fills in nothing
// before that. Trees that nothing joins make islands of tiles, which are factored side by side.
// `hessian` starts with four quads for each tile: the right-hand side, which is eliminated as one more row of its island,
// and the factor of the tile on the diagonal.

const PADDED = 4u * TILES;

var<workgroup> first_tiles: array<atomic<u32>, TILES>;
var<workgroup> tile_rows: array<vec2u, TILES>;
var<workgroup> worst_loss: atomic<u32>;  // the bits of a positive float

struct TileRow {
    first: u32,
    base: u32,  // where tile 0 would be stored
    island_start: u32,
    island_end: u32,
}

fn tile_row(tile: u32) -> TileRow {
    if !HAS_ISLANDS {
        return TileRow(0u, PADDED + 2u * tile * (tile + 1u), 0u, TILES);
    }
    let stored = tile_rows[tile];
    return TileRow(stored.x & 0xffu, stored.y, (stored.x >> 8u) & 0xffu, stored.x >> 16u);
}

fn forget_couplings() {
    for (var tile = lane; HAS_ISLANDS && tile < TILES; tile += LANES) {
        atomicStore(&first_tiles[tile], fixed_first_tile(tile));
    }
}

// Makes room for a contact between the links of two dofs.
fn couple_dofs(late: u32, early: u32) {
    if HAS_ISLANDS {
        for (var tile = dof_root(late) / 4u; tile <= late / 4u; tile++) {
            atomicMin(&first_tiles[tile], dof_root(early) / 4u);
        }
    }
}

// Gives the most tiles in one island.
fn find_islands() -> u32 {
    if !HAS_ISLANDS {
        return TILES;
    }
    var longest = 0u;
    if lane == 0u {
        var stored = PADDED;
        var end = TILES;
        var start = TILES;
        for (var count = TILES; count > 0u; count--) {
            let tile = count - 1u;
            let first = atomicLoad(&first_tiles[tile]);
            tile_rows[tile] = vec2u(first | (end << 16u), stored - 4u * first);
            stored += 4u * (count - first);
            start = min(start, first);
            if start == tile {
                for (var member = tile; member < end; member++) {
                    tile_rows[member].x |= tile << 8u;
                }
                longest = max(longest, end - tile);
                end = tile;
            }
        }
    }
    return broadcast(longest);
}

struct HessianRow {
    dof: u32,
    base: u32,  // Its quad of tile k is at base + 4 k.
}

fn hessian_row(i: u32) -> HessianRow {
    return HessianRow(i, tile_row(i / 4u).base + i % 4u);
}

fn cleared_row(i: u32) -> HessianRow {
    let row = hessian_row(i);
    for (var tile = tile_row(i / 4u).first; tile <= i / 4u; tile++) {
        set_hessian(row.base + 4u * tile, Quad());
    }
    return row;
}

// Only one lane may add to a row.
fn add_entry(row: HessianRow, column: u32, x: Real) {
    add_to_hessian(row.base + (column & ~3u), column & 3u, x);
}

// Adds the power of a force along each dof from one up to another, which is left out.
fn add_along_path(row: HessianRow, start: i32, stop: i32, force: Spatial) {
    var j = start;
    while j > stop {
        let dof = dof_at(u32(j));
        add_entry(row, u32(j), power_of(force, dof.axis));
        j = dof.parent;
    }
}

// The factor of a tile on the diagonal.
struct Pivot {
    inverse: Quad,  // of the diagonal
    first: Vec,  // the first column below it
    rest: Vec,  // entries (2, 1), (3, 1) and (3, 2)
}

// As it was before the elimination.
fn tile_diagonal(tile: u32) -> Quad {
    return Quad(diagonal(4u * tile), diagonal(4u * tile + 1u), diagonal(4u * tile + 2u), diagonal(4u * tile + 3u));
}

// Rounding may leave nothing of a pivot. It then keeps a trace of its first size, and Newton's method mends the rest.
fn factor_tile(tile: u32) -> Pivot {
    let rows = tile_at(tile_row(tile).base + 4u * tile);
    let least = tile_diagonal(tile) * EPSILON;
    let x = inverseSqrt(max(rows[0].x, least.x));
    let first = Vec(rows[1].x, rows[2].x, rows[3].x) * x;
    let y = inverseSqrt(max(rows[1].y - first.x * first.x, least.y));
    let second = (vec2<Real>(rows[2].y, rows[3].y) - first.yz * first.x) * y;
    let z = inverseSqrt(max(rows[2].z - first.y * first.y - second.x * second.x, least.z));
    let third = (rows[3].z - first.z * first.y - second.y * second.x) * z;
    let w = inverseSqrt(max(rows[3].w - first.z * first.z - second.y * second.y - third * third, least.w));
    return Pivot(Quad(x, y, z, w), first, Vec(second, third));
}

// Of a tile on the diagonal that has been eliminated.
fn stored_pivot(tile: u32) -> Pivot {
    return Pivot(hessian(4u * tile + 1u), hessian(4u * tile + 2u).xyz, hessian(4u * tile + 3u).xyz);
}

// Its columns are the tile's rows.
fn tile_at(start: u32) -> mat4x4<Real> {
    return mat4x4<Real>(hessian(start), hessian(start + 1u), hessian(start + 2u), hessian(start + 3u));
}

fn forward_in_tile(pivot: Pivot, entries: Quad) -> Quad {
    let x = entries.x * pivot.inverse.x;
    let y = (entries.y - x * pivot.first.x) * pivot.inverse.y;
    let z = (entries.z - x * pivot.first.y - y * pivot.rest.x) * pivot.inverse.z;
    let w = (entries.w - x * pivot.first.z - y * pivot.rest.y - z * pivot.rest.z) * pivot.inverse.w;
    return Quad(x, y, z, w);
}

fn back_in_tile(pivot: Pivot, entries: Quad) -> Quad {
    let w = entries.w * pivot.inverse.w;
    let z = (entries.z - w * pivot.rest.z) * pivot.inverse.z;
    let y = (entries.y - w * pivot.rest.y - z * pivot.rest.x) * pivot.inverse.y;
    let x = (entries.x - w * pivot.first.z - z * pivot.first.y - y * pivot.first.x) * pivot.inverse.x;
    return Quad(x, y, z, w);
}

// Items past the padded rows are the right-hand sides, one for each tile that starts an island.
const ITEMS = PADDED + select(1u, TILES, HAS_ISLANDS);

// In round r, each island finds its rth column of tiles. A row never comes before those of its pivot.
fn eliminate(item: u32, round: u32) {
    let is_row = item < PADDED;
    let own = select(min(item - PADDED, TILES - 1u), item / 4u, is_row);
    let row = tile_row(own);
    let tile = row.island_start + round;
    let first = select(0u, row.first, is_row);
    let base = select(0u, row.base + item % 4u, is_row);
    var works = item < ITEMS;
    if HAS_ISLANDS {
        works &= select(own == row.island_start && row.island_end > tile, first <= tile && tile <= own, is_row);
    }

    var entries = Quad();
    let is_pivot = is_row && own == tile;
    if works {
        entries = hessian(base + 4u * tile);
        let pivot_row = tile_row(tile);
        for (var k = 4u * max(first, pivot_row.first); k < 4u * tile; k += 4u) {
            entries -= hessian(base + k) * tile_at(pivot_row.base + k);
        }
        if is_pivot {
            set_hessian(base + 4u * tile, entries);
        }
    }
    sync_solver();
    if works && !is_pivot {
        let pivot = factor_tile(tile);
        set_hessian(base + 4u * tile, forward_in_tile(pivot, entries));
        if !is_row {
            set_hessian(4u * tile + 1u, pivot.inverse);
            set_hessian(4u * tile + 2u, Quad(pivot.first, 0.0));
            set_hessian(4u * tile + 3u, Quad(pivot.rest, 0.0));
        }
    }
}

fn substitute_back(round: u32) {
    for (var own = lane; own < TILES; own += LANES) {
        let end = tile_row(own).island_end;
        if own + round >= end {
            continue;
        }
        let tile = end - 1u - round;
        let found = back_in_tile(stored_pivot(tile), hessian(4u * tile));
        let row = tile_row(tile);
        if own == tile {
            set_search(4u * tile, found.x);
            set_search(4u * tile + 1u, found.y);
            set_search(4u * tile + 2u, found.z);
            set_search(4u * tile + 3u, found.w);
        } else if own >= row.first {
            set_hessian(4u * own, hessian(4u * own) - tile_at(row.base + 4u * own) * found);
        }
    }
}

// The most by which the latest elimination shrank a pivot. It multiplies the rounding error of the solution.
fn pivot_loss() -> Real {
    return Real(bitcast<f32>(atomicLoad(&worst_loss)));
}

// Sets the search direction to inverse(hessian) right_side. `rounds` is the most tiles in one island.
fn solve_hessian(rounds: u32) {
    atomicStore(&worst_loss, 0u);
    for (var tile = lane; tile < TILES; tile += LANES) {
        let i = 4u * tile;
        set_hessian(i, Quad(right_side(i), right_side(i + 1u), right_side(i + 2u), right_side(i + 3u)));
    }
    sync_solver();
    for (var round = 0u; round < rounds; round++) {
        for (var first = 4u * round; first < ITEMS; first += LANES) {
            eliminate(first + lane, round);
        }
        sync_solver();
    }
    for (var tile = lane; tile < TILES; tile += LANES) {
        let inverse = hessian(4u * tile + 1u);
        let loss = vec4f(tile_diagonal(tile) * inverse * inverse);
        atomicMax(&worst_loss, bitcast<u32>(max(max(loss.x, loss.y), max(loss.z, loss.w))));
    }
    for (var round = 0u; round < rounds; round++) {
        substitute_back(round);
        sync_solver();
    }
}
