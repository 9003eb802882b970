"""Decides where the trace's own variables and arrays live."""

import itertools
from collections import defaultdict

from phyz_env._trace.graph import Node
from phyz_env._trace.variables import Place

# Private arrays are the quickest to reach, but NVIDIA's driver refuses a kernel with 4,096 words of them and of
# spilled registers. Past this estimate of both, the indexed arrays move to the scratch buffer.
PRIVATE_WORDS = 3600
_OPERATIONS_PER_SPILL = 30


class Allocation:
    """Indexed arrays of equal length become one array of structs, and all cold arrays one array.

    A compiler would otherwise keep some short arrays in registers, and index them by a chain of selects.
    """

    def __init__(self, live: set[Node], reserved: int) -> None:
        indexed: dict[Place, bool] = defaultdict(bool)
        for node in live:
            if node.op in ("load", "store") and node.detail.name:
                indexed[node.detail] |= bool(node.detail.length) and isinstance(node.args[-1], Node)
        places = sorted(indexed, key=lambda place: (place.length, place.name))
        words = sum(place.length for place in places if indexed[place]) + len(live) // _OPERATIONS_PER_SPILL
        crowded = words + reserved > PRIVATE_WORDS
        rows = [place for place in places if indexed[place] and (crowded or not place.cold)]
        cold = [place for place in places if place.cold and place not in rows]

        self.declarations: list[str] = []
        self.patterns: dict[Place, str] = {}
        self.in_scratch = set(rows) if crowded else set()
        self.scratch_words = 0
        if self.in_scratch:
            self.scratch_words = self._line_up(rows, "scratch[in_scratch({}u + {{}})]")
        else:
            for length, group in itertools.groupby(rows, lambda place: place.length):
                self._join(length, list(group))
        if cold:
            length = self._line_up(cold, "cold[opaque_index({}u + {{}})]")
            self.declarations.append(f"var<private> cold: array<f32, {length}>;")
        for place in places:
            if place not in self.patterns:
                kind = f"array<{place.kind}, {place.length}>" if place.length else place.kind
                self.declarations.append(f"var<private> {place.name}: {kind};")

    def _line_up(self, places: list[Place], pattern: str) -> int:
        *starts, total = itertools.accumulate((place.length for place in places), initial=0)
        self.patterns |= {place: pattern.format(start) for place, start in zip(places, starts, strict=True)}
        return total

    def _join(self, length: int, places: list[Place]) -> None:
        self.declarations += [f"struct Row{length} {{", *(f"  {place.name}: {place.kind}," for place in places), "}"]
        self.declarations.append(f"var<private> rows{length}: array<Row{length}, {length}>;")
        self.patterns |= {place: f"rows{length}[{{}}].{place.name}" for place in places}
