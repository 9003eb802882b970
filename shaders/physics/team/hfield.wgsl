// Joins the contacts that the lanes of one pair have found with their shares of a height field's prisms.

// In each round every lane posts one contact, and the pair's first lane gathers them. Round 0 is for the reserves.
fn merge_shares(is_share: bool) {
    let gathers = is_share && lane % HFIELD_LANES == 0u;
    let posts = select(0u, 1u + gathered_count, is_share && !gathers);
    for (var round = 0u; any_lane(round < posts); round++) {
        var meeting = reserve;
        if round > 0u && round < posts {
            meeting = gathered[round - 1u];
        }
        set_exchange(lane, Quad(vec4f(meeting.position, meeting.distance)));
        set_exchange(LANES + lane, Quad(vec4f(meeting.normal, f32(round < posts))));
        sync();
        for (var other = lane + 1u; gathers && other < lane + HFIELD_LANES; other++) {
            let position = vec4f(exchange(other));
            let normal = vec4f(exchange(LANES + other));
            if round == 0u {
                hold_in_reserve(Meeting(position.xyz, position.w, normal.xyz));
            } else if normal.w != 0.0 {
                gather(Meeting(position.xyz, position.w, normal.xyz), form_a.size.x);
            }
        }
        let last = !any_lane(round + 1u < posts);
        if gathers && gathered_count > select(GATHERED - HFIELD_LANES, TERRAIN_CONTACTS, last) {
            thin_out();
        }
    }
}
