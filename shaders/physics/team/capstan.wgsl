// Capstan friction, as constraint/capstan.py describes it. team/capstan.py fills the bends. A lane takes a tendon.
//
// For residuals x, the bends' forces f minimise the sum of x f + R f f / 2, while no tension exceeds the one across a
// bend by more than the factor exp(mu * angle). Each bend then holds, or slips forwards or backwards at that bound.
//
// A bend's law is a quad: R, its grip 1 - exp(-mu * angle), 1 less the grip, and the weight of the stretches after it.
// Its state is another: its residual, what the search direction adds to that, its force, and the way that it slips.

alias Column = array<Real, BENDS>;
alias Square = array<Column, BENDS>;

struct Grip {
    force: Column,
    stiffness: Square,
    way: Column,  // 0 where a bend holds, 1 where the later tension is as large as it can be, and -1 where the earlier is
}

fn bend_law(t: u32, b: u32) -> Quad {
    return bend_laws(t * BENDS + b);
}

fn bend_state(t: u32, b: u32) -> Quad {
    return bend_states(t * BENDS + b);
}

// What a bend's force adds to the tension of a stretch.
fn tension_share(t: u32, stretch: u32, b: u32) -> Real {
    return select(Real(), 1.0, b < stretch) - bend_law(t, b).w;
}

fn added_tension(at: u32) -> Real {
    let t = at / (BENDS + 1u);
    var total = Real();
    for (var b = 0u; b < BENDS; b++) {
        total += tension_share(t, at % (BENDS + 1u), b) * bend_state(t, b).z;
    }
    return total;
}

// How far the forces are past one of a bend's two bounds.
fn overload(t: u32, b: u32, way: Real, force: ptr<function, Column>) -> Real {
    var tension = mean_tensions(t);
    for (var k = 0u; k < BENDS; k++) {
        tension += tension_share(t, b + u32(way > 0.0), k) * (*force)[k];
    }
    return way * (*force)[b] - bend_law(t, b).y * tension;
}

// By Gauss and Jordan. The matrices here have positive leading minors, so they need no pivoting.
fn invert(matrix: ptr<function, Square>) {
    for (var p = 0u; p < BENDS; p++) {
        let scale = 1.0 / (*matrix)[p][p];
        (*matrix)[p][p] = 1.0;
        for (var j = 0u; j < BENDS; j++) {
            (*matrix)[p][j] *= scale;
        }
        for (var i = 0u; i < BENDS; i++) {
            if i != p {
                let factor = (*matrix)[i][p];
                (*matrix)[i][p] = 0.0;
                for (var j = 0u; j < BENDS; j++) {
                    (*matrix)[i][j] -= factor * (*matrix)[p][j];
                }
            }
        }
    }
}

// Gives the best forces and their stiffness, with each bend's way as `grip` has it. Column b of `basis` is afterwards how
// the forces follow bend b's own, if that holds, or else how they follow its bound.
fn solve_grip(t: u32, x: ptr<function, Column>, grip: ptr<function, Grip>, basis: ptr<function, Square>) {
    var bounds = Column();
    for (var b = 0u; b < BENDS; b++) {
        let law = bend_law(t, b);
        let way = (*grip).way[b];
        for (var k = 0u; k < BENDS; k++) {
            (*basis)[b][k] = -way * law.y * tension_share(t, b + u32(way > 0.0), k);
        }
        (*basis)[b][b] = select(law.z + law.y * select(1.0 - law.w, law.w, way > 0.0), 1.0, way == 0.0);
        bounds[b] = way * law.y * mean_tensions(t);
    }
    invert(basis);

    var held = Square();  // the columns of the bends that hold
    var compliance = Square();
    var start = Column();
    for (var b = 0u; b < BENDS; b++) {
        for (var k = 0u; k < BENDS; k++) {
            start[b] += (*basis)[b][k] * bounds[k];
            held[b][k] = select(Real(), (*basis)[b][k], (*grip).way[k] == 0.0);
        }
        compliance[b][b] = abs((*grip).way[b]);
    }
    for (var b = 0u; b < BENDS; b++) {
        for (var k = 0u; k < BENDS * BENDS; k++) {
            compliance[k / BENDS][k % BENDS] += held[b][k / BENDS] * bend_law(t, b).x * held[b][k % BENDS];
        }
    }
    invert(&compliance);
    for (var b = 0u; b < BENDS; b++) {
        var row = Column();
        for (var k = 0u; k < BENDS * BENDS; k++) {
            row[k % BENDS] += held[b][k / BENDS] * compliance[k / BENDS][k % BENDS];
        }
        (*grip).force[b] = start[b];
        for (var other = 0u; other < BENDS; other++) {
            var entry = Real();
            for (var k = 0u; k < BENDS; k++) {
                entry += row[k] * held[other][k];
            }
            (*grip).stiffness[b][other] = entry;
            (*grip).force[b] -= entry * ((*x)[other] + bend_law(t, other).x * start[other]);
        }
    }
}

// The forces at a share of the search direction. From no force, an active-set method lets one bend slip or hold in each round.
fn grip_at(t: u32, share: Real) -> Grip {
    var grip = Grip();
    var x = Column();
    for (var b = 0u; b < BENDS; b++) {
        x[b] = bend_state(t, b).x + share * bend_state(t, b).y;
        grip.way[b] = select(Real(), 1.0, bend_law(t, b).y == 0.0);
    }
    var reached = Column();
    var basis = Square();
    for (var round = 0u; round <= 4u * BENDS; round++) {
        solve_grip(t, &x, &grip, &basis);
        var force = grip.force;
        var step = Real(1.0);
        var changed = BENDS;
        var way = Real();
        for (var b = 0u; b < BENDS; b++) {
            for (var side = Real(-1.0); side < 2.0 && grip.way[b] == 0.0; side += 2.0) {
                let room = max(-overload(t, b, side, &reached), 0.0);
                let excess = overload(t, b, side, &force);
                if excess > 0.0 && (changed == BENDS || room < step * (room + excess)) {
                    step = room / (room + excess);
                    changed = b;
                    way = side;
                }
            }
        }
        var steepest = Real();
        for (var b = 0u; b < BENDS; b++) {
            reached[b] += step * (force[b] - reached[b]);
            var slope = Real();
            for (var k = 0u; k < BENDS; k++) {
                slope += grip.way[b] * basis[k][b] * (x[k] + bend_law(t, k).x * force[k]);
            }
            if way == 0.0 && bend_law(t, b).y > 0.0 && slope > steepest {
                steepest = slope;
                changed = b;
            }
        }
        if changed == BENDS || round == 4u * BENDS {
            break;
        }
        grip.way[changed] = way;
    }
    grip.force = reached;
    return grip;
}

// As `contact_move` does.
fn move_capstans(share: Real, taken: bool) {
    for (var t = lane; t < CAPSTANS; t += LANES) {
        var grip = grip_at(t, share);
        let behind = select(share, 0.0, taken);
        for (var b = 0u; b < BENDS; b++) {
            for (var k = 0u; k < BENDS; k++) {
                set_bend_stiffness((t * BENDS + b) * BENDS + k, grip.stiffness[b][k]);
                grip.force[b] += grip.stiffness[b][k] * (behind * bend_state(t, k).y);
            }
            let state = bend_state(t, b);
            set_bend_states(t * BENDS + b, Quad(state.x + (share - behind) * state.y, state.y, grip.force[b], grip.way[b]));
        }
    }
}

// Whether the whole search direction takes one of this lane's tendons off its linear model, by a force that matters.
fn capstans_switch() -> bool {
    var switched = false;
    for (var t = lane; t < CAPSTANS; t += LANES) {
        for (var b = 0u; b < BENDS; b++) {
            var state = bend_state(t, b);
            state.y = 0.0;
            for (var entry = capstan_start(t); entry < capstan_start(t + 1u); entry++) {
                state.y += slips(entry * BENDS + b) * search(capstan_dof(entry));
            }
            set_bend_states(t * BENDS + b, state);
        }
        var grip = grip_at(t, 1.0);
        var other_way = false;
        var error = Real();
        for (var b = 0u; b < BENDS; b++) {
            var modelled = bend_state(t, b).z;
            for (var k = 0u; k < BENDS; k++) {
                modelled -= bend_stiffness((t * BENDS + b) * BENDS + k) * bend_state(t, k).y;
            }
            other_way |= grip.way[b] != bend_state(t, b).w;
            error = max(error, abs(modelled - grip.force[b]));
        }
        switched |= other_way && error > 1e-6 * mean_tensions(t);
    }
    return switched;
}

fn capstans_slope(share: Real) -> vec2<Real> {
    var total = vec2<Real>();
    for (var t = lane; t < CAPSTANS; t += LANES) {
        var grip = grip_at(t, share);
        for (var b = 0u; b < BENDS; b++) {
            total.x -= bend_state(t, b).y * grip.force[b];
            for (var k = 0u; k < BENDS; k++) {
                total.y += bend_state(t, b).y * grip.stiffness[b][k] * bend_state(t, k).y;
            }
        }
    }
    return total;
}

// As `add_rows` does.
fn add_capstans(row: HessianRow, stiffen: bool) -> Real {
    var force = Real();
    for (var t = 0u; t < CAPSTANS; t++) {
        for (var last = capstan_start(t); last < capstan_start(t + 1u); last++) {
            for (var b = 0u; b < BENDS && capstan_dof(last) == row.dof; b++) {
                force += slips(last * BENDS + b) * bend_state(t, b).z;
                var response = Real();
                for (var k = 0u; k < BENDS; k++) {
                    response += bend_stiffness((t * BENDS + b) * BENDS + k) * slips(last * BENDS + k);
                }
                for (var entry = capstan_start(t); stiffen && entry <= last; entry++) {
                    add_entry(row, capstan_dof(entry), response * slips(entry * BENDS + b));
                }
            }
        }
    }
    return force;
}
