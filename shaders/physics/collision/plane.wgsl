// A plane against a box, an ellipsoid or a mesh. It needs solid.wgsl and patch.wgsl.

// A contact at a point of the solid, given from its centre, if that is in its lower half and within the margin.
fn plane_point(plane: Solid, solid: Solid, offset: vec3f, margin: f32) {
    let up = plane.frame[2];
    let distance = dot(up, solid.centre - plane.centre) + dot(up, offset);
    if distance < margin && dot(up, offset) <= 0.0 && manifold_count < 4u {
        add_contact(solid.centre + offset - up * (0.5 * distance), distance, up);
    }
}

fn face_point(face: u32, k: u32) -> vec3f {
    return table_vector(face_corner(face, k % face_corner_count(face)));
}

fn face_area(face: u32, quad: vec4u) -> f32 {
    let diagonal = face_point(face, quad.x) - face_point(face, quad.z);
    return length(cross(diagonal, face_point(face, quad.y) - face_point(face, quad.w)));
}

// The lowest vertex, and up to three more corners of the most level face that it is on.
fn plane_mesh(plane: Solid, mesh: Solid, margin: f32) {
    let down = -plane.frame[2] * mesh.frame;
    let lowest = climb_hull(mesh.hull, down);
    plane_point(plane, mesh, hull_offset(mesh, lowest), margin);
    if manifold_count == 0u || vertex_face_count(lowest) == 0u {
        return;
    }
    var face = vertex_face(lowest, 0u);
    for (var k = 1u; k < vertex_face_count(lowest); k++) {
        let rival = vertex_face(lowest, k);
        face = select(face, rival, dot(table_vector(rival) - table_vector(face), down) > 0.0);
    }
    let count = face_corner_count(face);
    var quad = vec4u(0u, 1u, 2u, 3u);
    for (var k = 0u; k < count; k++) {
        quad = select(quad, k + vec4u(0u, 1u, 2u, 3u), face_corner(face, k) == lowest);
    }
    var best_area = face_area(face, quad);
    var corner = select(0u, 3u, count > 4u);
    for (var tries = 0u; tries < 8u * count && corner != 0u; tries++) {
        let trial = quad + vec4u(vec4u(0u, 1u, 2u, 3u) == vec4u(corner));
        let area = face_area(face, trial);
        let moved = area > best_area;
        if moved {
            quad = trial;
            best_area = area;
        }
        corner = next_to_move(corner, moved);
    }
    for (var k = 1u; k < min(count, 4u); k++) {
        quad = quad.yzwx;
        plane_point(plane, mesh, mesh.frame * face_point(face, quad.x), margin);
    }
}

fn plane_solid(plane: Solid, solid: Solid, margin: f32) {
    if HAS_MESHES && solid.kind == MESH {
        plane_mesh(plane, solid, margin);
    } else if solid.kind == BOX {
        for (var k = 0u; k < 8u; k++) {
            let corner = select(-solid.size, solid.size, (vec3u(k) & vec3u(1u, 2u, 4u)) != vec3u());
            plane_point(plane, solid, solid.frame * corner, margin);
        }
    } else {
        let lowest = direction_of((-plane.frame[2] * solid.frame) * solid.size) * solid.size;
        plane_point(plane, solid, solid.frame * lowest, margin);
    }
}
