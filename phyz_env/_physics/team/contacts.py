"""What a lane does with one contact, for contact.wgsl. The laws are those of the constraint package."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from phyz_env._physics.collision.pairs import Contact, Pair, key_bits
from phyz_env._physics.constraint.cones import Cone
from phyz_env._physics.constraint.contact_law import ContactLaw, contact_axes, contact_wrench
from phyz_env._physics.model import Model
from phyz_env._physics.spatial import join, symmetric
from phyz_env._physics.team.rows import linear_model, slack_of, switches
from phyz_env._trace.graph import BOOL, F32, U32, Node, Scalar, Trace, Vector, pure
from phyz_env._trace.ops import dot, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import Place, call

_NORMAL, _TANGENT, _FIRST_OWN = 2, 3, 4  # quads of a contact, as in contact.wgsl


class Fixed(NamedTuple):
    sign: Scalar
    slack: Scalar
    weights: Vector
    axes: Vector
    scales: Vector


class TeamContacts:
    """After the first four quads, a contact has these fields. Each starts a quad.

    - `fixed`: its slack, which is negative unless its second geom is on the later link; its weights; its axes' scales.
    - `jar`: its residual.
    - `force`: the force on the later link, and then the torque if any pair has one.
    - `stiffness`: the upper triangle, in the same order and the world's axes.
    - `model`: the residual at which its law is linearised, and its key. These outlast an evaluation.
    - `change`: what the search direction adds to the residual. It takes the place of the stiffness.
    """

    def __init__(self, m: Model, pairs: list[Pair], signs: list[float], epsilon: float) -> None:
        self._model, self._pairs, self._signs, self._epsilon = m, pairs, signs, epsilon
        self._law = ContactLaw(m, pairs, key_bits(pairs), wide=epsilon < 2.0**-23)
        cone = self.cone = self._law.cone
        self.are_curved, self.adhere = cone.curved, self._law.adheres
        self._size = 6 if cone.width > 3 else 3
        self._upper = np.triu_indices(self._size)
        widths = {"fixed": cone.weight_count + cone.width, "jar": cone.width, "force": self._size}
        self._fields: dict[str, tuple[int, int]] = {}
        self.quads = _FIRST_OWN
        for name, width in (widths | {"stiffness": len(self._upper[0]), "model": cone.width + 1}).items():
            self.add_field(name, width)
        self._fields["change"] = self._fields["stiffness"][0], cone.width

    def add_field(self, name: str, width: int, times: int = 1) -> None:
        self._fields[name] = self.quads, width
        self.quads += -(-width // 4) * times

    def record_making(self, trace: Trace) -> None:
        """In float32."""
        trace.stage(self._make, "contact_make", c=U32, angular="vec3f", linear="vec3f", earlier=U32, known=BOOL)
        trace.stage(self._adhesion, "contact_adhesion", c=U32)

    def record_solving(self, trace: Trace) -> None:
        """In the solver's precision."""
        trace.stage(self._switches, "contact_switches", c=U32, angular="Vec", linear="Vec")
        trace.stage(self._slope, "contact_slope", c=U32, share="Real")
        trace.stage(self._move, "contact_move", c=U32, share="Real", taken=BOOL)
        trace.stage(self._resistance, "contact_resistance", c=U32, angular="Vec", linear="Vec")
        trace.stage(lambda c: spatial(self.load(c, "force")), "contact_force", c=U32)
        trace.stage(lambda c: pure("Real", "Real", self.fixed(c).sign), "contact_sign", c=U32)
        trace.stage(lambda c: pure("Real", "Real", self.load(c, "model")[-1]), "contact_earlier_key", c=U32)

    def _make(self, c: Node, angular: Node, linear: Node, earlier: Node, known: Node) -> None:
        """Its change leads to the linear model that it had before, if it is `known`, and else to one that sticks."""
        if not self._pairs:
            return
        m, law = self._model.nominal, self._law
        contact = _contact(c)
        scales, sign = law.scales(contact), law.of_pair(contact, self._signs)
        velocity = along(contact_axes(contact.normal, contact.tangent, scales), angular, linear) * sign
        weights, aref = law.row(contact, velocity)
        invweights = [pair.rim_invweight or pair.invweight for pair in self._pairs]
        # A cone's frictional axes are stretched, which makes their aref larger and hides more force in an error.
        stretch = max(m.impratio, 1.0) ** 0.5 if isinstance(self.cone, Cone) else 1.0
        slack = slack_of(join(aref[:1], aref[1:] / stretch), weights[0] * law.of_pair(contact, invweights) * stretch)
        sticking = join(-1.0 - abs(aref[:1]), zeros(len(aref) - 1))
        at = where(known, vector(pure("f32", F32, x) for x in self.load(earlier, "model")[:-1]), sticking)
        self.store(c, "fixed", [sign * slack, *weights, *scales], "vec4f")
        self.store(c, "jar", -aref, "vec4f")
        self.store(c, "change", at + aref, "vec4f")

    def _adhesion(self, c: Node) -> Scalar:
        return self._law.adhesion(_contact(c)) if self.adhere else 0.0

    def _switches(self, c: Node, angular: Node, linear: Node) -> Scalar:
        sign, slack, weights, axes, _ = self.fixed(c)
        at, jar, change = self.load(c, "model")[:-1], self.load(c, "jar"), along(axes, angular, linear) * sign
        self.store(c, "change", change)
        return switches(self.cone, weights, at, jar + change, slack, self._epsilon)

    def _slope(self, c: Node, share: Node) -> Scalar:
        weights, change = self.fixed(c).weights, self.load(c, "change")
        jar = self.load(c, "jar") + change * share
        curvature = weights[0] * sum_of_squares(self.cone.factor(weights, jar, change))
        return pure("Response", "Response", -dot(change, self.cone.force(weights, jar)), curvature)

    def _move(self, c: Node, share: Node, taken: Node) -> None:
        """As `move_rows` does. It then stores the force and the stiffness of the new model."""
        (sign, _, weights, axes, _), jar, key = self.fixed(c), self.load(c, "jar"), _parts(_quad(c, _NORMAL), 4)[3]
        at = jar + self.load(c, "change") * share
        jar = where(taken, at, jar)
        force, stiffness = linear_model(self.cone, weights, at, jar)
        jacobian = self.jacobian(axes)
        self.store(c, "jar", jar)
        self.store(c, "model", [*at, key])
        self.store(c, "force", (force * sign) @ jacobian)
        self.store(c, "stiffness", (jacobian.T @ stiffness @ jacobian)[self._upper])

    def _resistance(self, c: Node, angular: Node, linear: Node) -> Scalar:
        stiffness = zeros(self._size, self._size)
        stiffness[self._upper] = self.load(c, "stiffness")
        return spatial(symmetric(stiffness) @ join(_parts(linear, 3), _parts(angular, 3))[: self._size])

    def jacobian(self, axes: Vector) -> Vector:
        """For each axis, its force, and then its torque if any pair has one."""
        units = np.eye(len(axes)).astype(object)
        return vector(join(*contact_wrench(unit, axes)[::-1])[: self._size] for unit in units)

    def fixed(self, c: Node) -> Fixed:
        (slack,), weights, scales = np.split(self.load(c, "fixed"), [1, 1 + self.cone.weight_count])
        axes = contact_axes(_parts(_quad(c, _NORMAL), 3), _parts(_quad(c, _TANGENT), 3), scales)
        return Fixed(pure("sign", F32, slack), abs(slack), weights, axes, scales)

    def load(self, c: Node, field: str, which: int = 0) -> Vector:
        first, width = self._fields[field]
        first += which * -(-width // 4)
        return join(*(_parts(_quad(c, first + k // 4), 4) for k in range(0, width, 4)))[:width]

    def store(self, c: Node, field: str, values: Iterable[Scalar], given_as: str = "Quad", which: Scalar = 0) -> None:
        first, width = self._fields[field]
        padded = [*values, 0.0, 0.0, 0.0]
        for k in range(0, len(padded) - 3, 4):
            quad = pure("Quad", "Quad", pure(given_as, given_as, *padded[k : k + 4]))
            call("set_contact", None, c, _unsigned(which * -(-width // 4) + first + k // 4), quad)


def _contact(c: Node) -> Contact:
    """In float32, and without its position."""
    normal, tangent = (_parts(pure("vec4f", "vec4f", _quad(c, k)), 4) for k in (_NORMAL, _TANGENT))
    return Contact(pure("u32", U32, normal[3]), tangent[3], zeros(3), normal[:3], tangent[:3])


def _unsigned(index: Scalar) -> Scalar:
    return index if isinstance(index, Node) else np.uint32(index)


def _quad(c: Node, k: int) -> Any:
    return Place("contact({}, {})", "Quad").load(c, k)


def _parts(value: Node, count: int) -> Vector:
    return vector(pure(f".{axis}", F32, value) for axis in "xyzw"[:count])


def along(axes: Vector, angular: Node, linear: Node) -> Vector:
    return join(axes[:3] @ _parts(linear, 3), axes[3:] @ _parts(angular, 3))


def spatial(values: Vector) -> Scalar:
    """From a force, which a torque may follow."""
    linear, angular = (pure("Vec", "Vec", *part) for part in join(values, zeros(3))[:6].reshape(2, 3))
    return pure("Spatial", "Spatial", angular, linear)
