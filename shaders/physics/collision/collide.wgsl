// Runs the narrow phase on the candidate pairs, and lists their contacts in the order of the pairs.
//
// It needs candidates.wgsl. Traced from the model (driver.py): the constants in capitals, and `put_contact` and
// `take_contact`, which copy `held` to and from an entry of the list. `clear_contact_index` and `count_contact` are in
// contact_index.py.

struct Contact {
    position: vec3f,
    key: u32,  // (pair << KEY_BITS) + which of the pair's contacts
    normal: vec3f,
    depth: f32,  // how far inside the margin
    tangent: vec3f,
}

var<private> held: Contact;
var<private> contact_count: u32;
var<private> contacts_overflowed: bool;

// Drops the shallowest contact of a full list, unless a new one of this depth would be shallower still.
fn make_room(depth: f32) -> bool {
    var shallowest = MAX_CONTACTS;
    var least = depth;
    for (var i = 0u; i < contact_count; i++) {
        take_contact(i);
        if held.depth < least {
            shallowest = i;
            least = held.depth;
        }
    }
    if shallowest == MAX_CONTACTS {
        return false;
    }
    take_contact(shallowest);
    count_contact(held.key >> KEY_BITS, bitcast<u32>(-1i));
    contact_count -= 1u;
    for (var i = shallowest; i < contact_count; i++) {
        take_contact(i + 1u);
        put_contact(i);
    }
    return true;
}

fn keep_contact(contact: Contact) {
    if contact_count == MAX_CONTACTS {
        contacts_overflowed = CAN_OVERFLOW;
        if !CAN_OVERFLOW || !MAY_DROP_CONTACTS || !make_room(contact.depth) {
            return;
        }
    }
    held = contact;
    put_contact(contact_count);
    contact_count += 1u;
    count_contact(contact.key >> KEY_BITS, 1u);
}

// One flat loop, so that neighbouring worlds work side by side on whichever pair each has reached.
// Every pass uses up a word, a bit or one of a pair's contacts, so it ends.
fn collide() {
    contact_count = 0u;
    clear_contact_index();
    var word = 0u;
    var bits = candidates[0];
    var index = 0u;
    loop {
        while bits == 0u && word + 1u < CANDIDATE_WORDS {
            word += 1u;
            bits = candidates[word];
        }
        if bits == 0u {
            break;
        }
        let pair = 32u * word + firstTrailingBit(bits);
        load_pair(pair);
        let touch = narrow_phase(index);
        if touch.found {
            let depth = current.margin - touch.distance;
            keep_contact(Contact(touch.position, (pair << KEY_BITS) + index, touch.normal, depth, touch.tangent));
        }
        let more = touch.more && index < (1u << KEY_BITS) - 1u;
        index = select(0u, index + 1u, more);
        bits = select(bits & (bits - 1u), bits, more);
    }
}
