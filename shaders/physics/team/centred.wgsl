// For a model with a mass far from its link's origin. About that origin, float32 would lose the link's own inertia.

// `terms` are laid out as `link_terms`, but are about the centre of mass, whose offset stands for the first moment.
fn set_centred_terms(link: u32, terms: mat4x4<Real>) {
    let centre = terms[2].xyz;
    let first = centre * terms[0].w;
    let along = first * centre;
    let force = Vec(terms[1].w, terms[2].w, terms[3].w);
    set_link_terms(link, terms[0] + Quad(along.yxx + along.zzy, 0.0));
    set_link_terms(LINKS + link, terms[1] - Quad(first.xxy * centre.yzz, 0.0));
    set_link_terms(2u * LINKS + link, Quad(first, force.y));
    set_link_terms(3u * LINKS + link, terms[3] + Quad(cross(centre, force), 0.0));
}
