"""How many contacts a world has room for, unless `max_contacts` says otherwise."""

from collections import defaultdict
from collections.abc import Iterable

from phyz_env._physics.collision.narrowphase import MOST_TERRAIN_CONTACTS
from phyz_env._physics.collision.pairs import Pair
from phyz_env._physics.model import BOX
from phyz_env._physics.smooth.tree import WORLD, Skeleton

_FACE = 4  # contacts of a flat face that lies on another
_LEAST = 32
_CHEAP = 80  # Room up to here is given for any chance of needing it.
_EXTRA_ON_TERRAIN = 64  # One geom may touch many cells.


def possible_contacts(pairs: Iterable[Pair]) -> int:
    return sum(pair.most_contacts for pair in pairs)


def usual_room(skeleton: Skeleton, pairs: list[Pair]) -> int:
    """The thread engine's. A gripper's pads are boxes that all touch, and each loose object lies on something."""
    geoms = {geom for pair in pairs for geom in pair.geoms}
    boxes = {geom for pair in pairs for geom in pair.geoms if (skeleton.model.geom_type[[*pair.geoms]] == BOX).all()}
    trees = {skeleton.tree_of(link) for pair in pairs for link in pair.links} - {WORLD}
    wanted = max(_LEAST, 2 * len(geoms) + 8 * len(boxes) + _FACE * (len(trees) - 1), resting_contacts(skeleton, pairs))
    wanted += _EXTRA_ON_TERRAIN * any(pair.most_contacts == MOST_TERRAIN_CONTACTS for pair in pairs)
    return min(wanted, possible_contacts(pairs))


def resting_contacts(skeleton: Skeleton, pairs: list[Pair]) -> int:
    """Those of a model that lies on the ground, while two of its links meet with all their geoms."""
    by_links: dict[tuple[int, ...], list[Pair]] = defaultdict(list)
    for pair in pairs:
        by_links[tuple(sorted(pair.links))].append(pair)
    meeting = {links: max(_lying(some), min(possible_contacts(some), _CHEAP)) for links, some in by_links.items()}
    moving = {links: count for links, count in meeting.items() if WORLD not in links}
    stacked = [count for (a, b), count in moving.items() if skeleton.tree_of(a) != skeleton.tree_of(b)]
    grounded = [pair for pair in pairs if pair.grounded]
    everything = _lying(grounded) + max(moving.values(), default=0)
    # A large tree does not touch the ground with all its geoms at once. Its flat faces may, or all of one link.
    likely = max([_lying([pair for pair in grounded if pair.most_contacts >= _FACE]), *meeting.values()])
    return max(likely + max(stacked, default=0), min(everything, _CHEAP))


def _lying(pairs: list[Pair]) -> int:
    """The contacts if each geom on the larger side of these pairs touches one geom on the other."""
    sides: tuple[dict[int, int], ...] = ({}, {})
    for pair in pairs:
        for side, (_, geom) in zip(sides, sorted(zip(pair.links, pair.geoms, strict=True)), strict=True):
            side[geom] = max(side.get(geom, 0), min(pair.most_contacts, _FACE))
    return max(sum(side.values()) for side in sides)
