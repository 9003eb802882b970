// The Hessian, and Cholesky's method on it, in tiles of 4 x 4. A quad is one row of a tile.
//
// A row of tiles is stored from its first tile that can be nonzero up to the diagonal; elimination fills in nothing
// before that. Trees that nothing joins make islands of tiles, which are factored side by side.
// The first TILES quads of `hessian` hold the right-hand side, which is eliminated as one more row of its island.

const PADDED = 4u * TILES;

var<workgroup> first_tiles: array<atomic<u32>, TILES>;
var<workgroup> worst_loss: atomic<u32>;  // the bits of a positive float

struct TileRow {
    first: u32,
    base: u32,  // where tile 0 would be stored
    island_start: u32,
    island_end: u32,
}

fn tile_row(tile: u32) -> TileRow {
    if !HAS_ISLANDS {
        return TileRow(0u, TILES + 2u * tile * (tile + 1u), 0u, TILES);
    }
    let stored = vec4i(tile_rows(tile));
    return TileRow(u32(stored.x), u32(stored.y), u32(stored.z), u32(stored.w));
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
        var stored = TILES;
        var end = TILES;
        var start = TILES;
        for (var count = TILES; count > 0u; count--) {
            let tile = count - 1u;
            let first = atomicLoad(&first_tiles[tile]);
            set_tile_rows(tile, Quad(Real(first), Real(i32(stored) - 4 * i32(first)), 0.0, Real(end)));
            stored += 4u * (count - first);
            start = min(start, first);
            if start == tile {
                for (var member = tile; member < end; member++) {
                    let row = tile_rows(member);
                    set_tile_rows(member, Quad(row.xy, Real(tile), row.w));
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
    loss: Real,  // the most by which elimination shrank one of the four pivots
}

// Rounding may leave nothing of a pivot. It then keeps a trace of its first size, and Newton's method mends the rest.
fn factor_tile(tile: u32) -> Pivot {
    let at = tile_row(tile).base + 4u * tile;
    let rows = mat4x4<Real>(hessian(at), hessian(at + 1u), hessian(at + 2u), hessian(at + 3u));
    let whole = Quad(diagonal(4u * tile), diagonal(4u * tile + 1u), diagonal(4u * tile + 2u), diagonal(4u * tile + 3u));
    let least = whole * EPSILON;
    let x = inverseSqrt(max(rows[0].x, least.x));
    let first = Vec(rows[1].x, rows[2].x, rows[3].x) * x;
    let y = inverseSqrt(max(rows[1].y - first.x * first.x, least.y));
    let second = (vec2<Real>(rows[2].y, rows[3].y) - first.yz * first.x) * y;
    let z = inverseSqrt(max(rows[2].z - first.y * first.y - second.x * second.x, least.z));
    let third = (rows[3].z - first.z * first.y - second.y * second.x) * z;
    let w = inverseSqrt(max(rows[3].w - first.z * first.z - second.y * second.y - third * third, least.w));
    let inverse = Quad(x, y, z, w);
    let loss = whole * inverse * inverse;
    return Pivot(inverse, first, Vec(second, third), max(max(loss.x, loss.y), max(loss.z, loss.w)));
}

// A row's part in one round of elimination.
struct Task {
    works: bool,
    tile: u32,  // the column
    first: u32,  // its first tile that can be nonzero
    base: u32,
    stride: u32,
}

// Items past the padded rows are the right-hand sides, one for each tile that starts an island.
fn task_of(item: u32, round: u32) -> Task {
    let is_row = item < PADDED;
    let own = select(item - PADDED, item / 4u, is_row);
    let row = tile_row(own);
    let tile = row.island_start + round;
    if is_row {
        return Task(tile >= row.first && tile <= own, tile, row.first, row.base + item % 4u, 4u);
    }
    return Task(own == row.island_start && tile < row.island_end, tile, 0u, 0u, 1u);
}

const ITEMS = PADDED + select(1u, TILES, HAS_ISLANDS);

fn update_column(round: u32) {
    for (var item = 4u * round + lane; item < ITEMS; item += LANES) {
        let task = task_of(item, round);
        if !task.works {
            continue;
        }
        let at = task.base + task.stride * task.tile;
        var entries = hessian(at);
        if item >= PADDED {
            let i = 4u * task.tile;
            entries = Quad(right_side(i), right_side(i + 1u), right_side(i + 2u), right_side(i + 3u));
        } else if item / 4u == task.tile {
            set_diagonal(item, dot(entries, select(Quad(), Quad(1.0), vec4u(0u, 1u, 2u, 3u) == vec4u(item % 4u))));
        }
        let pivot_row = tile_row(task.tile);
        for (var k = max(task.first, pivot_row.first); k < task.tile; k++) {
            let own = hessian(task.base + task.stride * k);
            let start = pivot_row.base + 4u * k;
            entries -= own * mat4x4<Real>(hessian(start), hessian(start + 1u), hessian(start + 2u), hessian(start + 3u));
        }
        set_hessian(at, entries);
    }
}

fn divide_column(round: u32) {
    for (var item = 4u * round + 4u + lane; item < ITEMS; item += LANES) {
        let task = task_of(item, round);
        if !task.works || item / 4u == task.tile {
            continue;
        }
        let pivot = factor_tile(task.tile);
        let at = task.base + task.stride * task.tile;
        let entries = hessian(at);
        let x = entries.x * pivot.inverse.x;
        let y = (entries.y - x * pivot.first.x) * pivot.inverse.y;
        let z = (entries.z - x * pivot.first.y - y * pivot.rest.x) * pivot.inverse.z;
        let w = (entries.w - x * pivot.first.z - y * pivot.rest.y - z * pivot.rest.z) * pivot.inverse.w;
        set_hessian(at, Quad(x, y, z, w));
        if item >= PADDED {
            set_pivots(task.tile, pivot.inverse);
            set_pivots(TILES + task.tile, Quad(pivot.first, 0.0));
            atomicMax(&worst_loss, bitcast<u32>(f32(pivot.loss)));
            set_pivots(2u * TILES + task.tile, Quad(pivot.rest, 0.0));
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
        let pivot = Pivot(pivots(tile), pivots(TILES + tile).xyz, pivots(2u * TILES + tile).xyz, 0.0);
        let entries = hessian(tile);
        let w = entries.w * pivot.inverse.w;
        let z = (entries.z - w * pivot.rest.z) * pivot.inverse.z;
        let y = (entries.y - w * pivot.rest.y - z * pivot.rest.x) * pivot.inverse.y;
        let x = (entries.x - w * pivot.first.z - z * pivot.first.y - y * pivot.first.x) * pivot.inverse.x;
        let row = tile_row(tile);
        if own == tile {
            set_search(4u * tile, x);
            set_search(4u * tile + 1u, y);
            set_search(4u * tile + 2u, z);
            set_search(4u * tile + 3u, w);
        } else if own >= row.first {
            let start = row.base + 4u * own;
            let columns = mat4x4<Real>(hessian(start), hessian(start + 1u), hessian(start + 2u), hessian(start + 3u));
            set_hessian(own, hessian(own) - columns * Quad(x, y, z, w));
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
    for (var round = 0u; round < rounds; round++) {
        update_column(round);
        sync();
        divide_column(round);
        sync();
    }
    for (var round = 0u; round < rounds; round++) {
        substitute_back(round);
        sync();
    }
}
