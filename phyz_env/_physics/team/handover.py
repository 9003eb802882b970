"""A world's row of the scratch buffer, through which the task's kernel and the team's hand it to each other."""

from enum import IntEnum

import mujoco

from phyz_env._physics.constraint.capstan import frictional_tendons, frictional_wraps
from phyz_env._physics.constraint.dense import DenseLimitRows, EqualityRows
from phyz_env._physics.constraint.limit import LimitRows
from phyz_env._physics.model import RK4, Model

JOB, FAULTS, CONTACT_COUNTS, _HEADER_WORDS = 0, 1, 2, 4
CONTACT_WORDS = 17  # key, depth, position, normal, tangent, torque and force


class Job(IntEnum):
    """What the team is to do with a world."""

    NONE = 0
    STEP = 1
    FORCES = 2  # Find those of a world that was just reset.
    RESET = 3  # Nothing, but the task has a reset to report.


class Ranges(dict[str, range]):
    """Named vectors, one after the other."""

    words = 0

    def add(self, name: str, width: int) -> range:
        self[name] = range(self.words, self.words + width)
        self.words += width
        return self[name]


class Handover:
    """After a header come the solutions, the inputs, the vectors that only the task's kernel needs, and the contacts.

    Solution 0 is that of the last evaluation. Under RK4, solution 1 is that of the last substep's first stage.
    The team holds the `inputs` in its memory and gives them back. Of the `others` it writes the first, `latest`.
    """

    def __init__(self, m: Model) -> None:
        self.solution, self.inputs, self.others = Ranges(), Ranges(), Ranges()
        self.solutions = 2 if m.integrator == RK4 else 1
        self.equality_rows = (equalities := EqualityRows(m)).ranges
        sizes = {"qacc": m.nv, "qfrc": m.nv, "equality_force": len(equalities), "tendon_force": m.ntendon}
        self.stretches = Ranges()
        for tendon in frictional_tendons(m):
            self.stretches.add(str(tendon), len(frictional_wraps(m, tendon)) + 1)
        sizes["capstan_tension"] = self.stretches.words
        types = {"joint": mujoco.mjtSensor.mjSENS_JOINTLIMITFRC, "tendon": mujoco.mjtSensor.mjSENS_TENDONLIMITFRC}
        limits = (*LimitRows(m).owners, *DenseLimitRows(m).owners)
        self.sensed_limits = [(kind, k) for kind, k in limits if k in m.sensor_objid[m.sensor_type == int(types[kind])]]
        sizes["limit_force"] = len(self.sensed_limits)  # one for each row
        if self.solutions > 1:
            sizes |= {"offset": m.nq, "velocity": m.nv, "applied_force": m.nv, "actuator_force": m.nactuator}
        for name, width in sizes.items():
            self.solution.add(name, width)

    @property
    def words(self) -> int:
        """Without the contacts."""
        return self.constants()["ROW_OTHERS"] + self.others.words

    def constants(self) -> dict[str, int]:
        inputs = _HEADER_WORDS + self.solutions * self.solution.words
        return {f"JOB_{job.name}": job.value for job in Job} | {
            "ROW_JOB": JOB,
            "ROW_FAULTS": FAULTS,
            "ROW_CONTACT_COUNTS": CONTACT_COUNTS,
            "ROW_SOLUTIONS": _HEADER_WORDS,
            "ROW_INPUTS": inputs,
            "ROW_OTHERS": inputs + self.inputs.words,
            "INPUTS": self.inputs.words,
            "SOLUTION_WORDS": self.solution.words,
            "SOLUTION_QFRC": self.solution["qfrc"].start,
            "CONTACT_WORDS": CONTACT_WORDS,
        }
