"""What a compiled URDF records of its file: the links that were merged into bodies, and the geoms of several hulls.

The custom text RECORD is JSON. It maps each link's name to its body's index, and its position and quaternion there.
A geom's user data is the number of its link, from 1, and then which of the hulls of its `<collision>` it is, from 0.

Users count one geom for each `<collision>`, and the physics one for each hull.
"""

import json
from types import SimpleNamespace
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

RECORD = "phyz-env links 1"  # Pickles and MJB files hold it, so the name has the version.


class UrdfLink(NamedTuple):
    body: int
    position: tuple[float, ...]
    quaternion: tuple[float, ...]
    geoms: frozenset[int]


def urdf_links(m: Any) -> dict[str, UrdfLink]:
    """The links of an `MjModel` by name. There are none unless it was read from a URDF."""
    if (k := mujoco.mj_name2id(m, mujoco.mjtObj.mjOBJ_TEXT, RECORD)) < 0:
        return {}
    record = json.loads(m.text_data[m.text_adr[k] :][: m.text_size[k] - 1])
    return {
        name: UrdfLink(x[0], tuple(x[1:4]), tuple(x[4:]), frozenset(np.flatnonzero(m.geom_user[:, 0] == n).tolist()))
        for n, (name, x) in enumerate(record.items(), 1)
        if x
    }


def first_hulls(m: Any) -> NDArray[np.bool_]:
    """Which of an `MjModel`'s geoms users count."""
    return m.geom_user[:, 1] == 0 if urdf_links(m) else np.ones(m.ngeom, bool)


class WholeGeoms:
    """An `MjModel` in which a geom of several hulls has one index, and the fields of its first hull."""

    def __init__(self, m: Any) -> None:
        self._m, self._firsts = m, np.flatnonzero(first_hulls(m))
        self.ngeom = len(self._firsts)
        self.body_geomnum = np.bincount(m.geom_bodyid[self._firsts], minlength=m.nbody)
        self.body_geomadr = np.where(self.body_geomnum, np.searchsorted(self._firsts, m.body_geomadr), -1)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._m, name)
        return value[self._firsts] if name.startswith("geom_") else value

    def geom(self, key: int | str) -> SimpleNamespace:
        geom = self._m.geom(key if isinstance(key, str) else self._firsts[key])
        fields = {name: getattr(geom, name) for name in dir(geom) if not name.startswith("_")}
        return SimpleNamespace(**fields | {"id": int(np.searchsorted(self._firsts, geom.id))})
