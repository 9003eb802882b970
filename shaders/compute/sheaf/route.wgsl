// Gives each routed node its lane, from its Load.

struct Route {
    thresholds: vec3f,
    nodes: u32,
    entries: u32,
    listed: u32,  // 0 routes every node in order.
}

@group(0) @binding(0) var<uniform> route: Route;
@group(0) @binding(1) var<storage, read> loads: array<Load>;
@group(0) @binding(2) var<storage, read> listed: array<u32>;
@group(0) @binding(3) var<storage, read_write> lanes: array<i32>;
@group(0) @binding(4) var<storage, read_write> confidences: array<f32>;
@group(0) @binding(5) var<storage, read_write> energies: array<f32>;
@group(0) @binding(6) var<storage, read_write> max_edges: array<f32>;
@group(0) @binding(7) var<storage, read_write> num_highs: array<i32>;
@group(0) @binding(8) var<storage, read_write> escalations: array<i32>;

fn load_of(i: u32) -> Load {
    if route.listed == 0u {
        return loads[i];
    }
    let node = listed[i % route.entries];
    if node >= route.nodes {
        // The host does not scan a list that is already on the device. A constant expression cannot be NaN.
        let nan = bitcast<f32>(u32(NAN_BITS) | route.listed);
        return Load(nan, nan, 0);
    }
    return loads[(i / route.entries) * route.nodes + node];
}

fn confidence(energy: f32) -> f32 {
    if order(energy) >= INFINITY_BITS {
        return select(1.0, 0.0, is_nan(energy));
    }
    let distance = abs(energy - route.thresholds);
    return min(1.0, 10.0 * min(min(distance.x, distance.y), min(distance.z, 1.0)));
}

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = flat_index(id, groups);
    if i < arrayLength(&lanes) {
        let load = load_of(i);
        let thresholds = bitcast<vec3i>(route.thresholds);
        let passed = vec3i(thresholds <= vec3i(order(load.energy)));
        let spike = order(load.max_edge) > thresholds.z && !is_nan(load.max_edge);
        lanes[i] = passed.x + passed.y + passed.z;
        confidences[i] = confidence(load.energy);
        energies[i] = load.energy;
        max_edges[i] = load.max_edge;
        num_highs[i] = load.num_high;
        escalations[i] = select(select(0, 2, spike), 1, load.num_high > 2);
    }
}
