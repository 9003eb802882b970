"""A URDF's masses, limits and contacts are those of its specification, in XML as people write it."""

import mujoco
import numpy as np
import pytest
from load.urdfs import collision, compiled, inertial, joint, link, urdf
from numpy.testing import assert_allclose

from phyz_env import PhyzVectorEnv, read_urdf
from phyz_env._physics.links import urdf_links
from phyz_env._physics.model import Model
from phyz_env._verify.compare import verify

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*software adapter")

BASE, ARM = link("base", inertial(2), collision()), link("arm", inertial(), collision())
PLAIN = urdf(BASE, ARM, joint("base", "arm", xyz="0 0 0.5"))


def mass_matrix(m):
    d, matrix = mujoco.MjData(m), np.zeros((m.nv, m.nv))
    mujoco.mj_forward(m, d)
    for column, unit in zip(matrix, np.eye(m.nv), strict=True):
        mujoco.mj_mulM(m, d, column, unit)
    return matrix


def touching(m, q=None):
    d = mujoco.MjData(m)
    d.qpos = m.qpos0 if q is None else q
    mujoco.mj_forward(m, d)
    return {frozenset(m.body(b).name for b in pair) for pair in m.geom_bodyid[d.contact.geom]}


def test_a_link_without_an_inertial_has_no_mass():
    covered = PLAIN.replace(
        "</robot>", link("cover", collision()) + joint("arm", "cover", "fixed", "1 0 0") + "</robot>"
    )
    for floating in (False, True):
        ours, theirs = (compiled(text, floating_base=floating) for text in (covered, PLAIN))
        assert_allclose(mass_matrix(ours), mass_matrix(theirs), atol=1e-12)


def test_a_robot_without_any_mass_is_filled_with_water():
    text = urdf(link("base"), link("arm", collision()), joint("base", "arm"))
    with pytest.warns(UserWarning, match="water, since no link has a mass"):
        assert compiled(text).body("arm").mass == pytest.approx(4 / 3 * np.pi)


@pytest.mark.parametrize("moments", [(1e-3, 1e-3, 5e-3), (0, 0, 1e-3), (-1e-4, 1e-3, 1e-3)])
def test_an_impossible_inertia_on_a_fixed_link_is_added_as_it_is(moments):
    camera = link("camera", inertial(0.5, moments)), joint("arm", "camera", "fixed", "0.2 0 0", f"0 0 {np.pi / 2}")
    with pytest.warns(UserWarning, match="impossible inertia of 'camera'") as said:
        m = compiled(urdf(BASE, ARM, joint("base", "arm"), *camera))
    assert len(said) == 1
    assert m.body("arm").mass == 1.5
    assert_allclose(mass_matrix(m), [[0.01 + moments[0] + 0.5 * 0.2**2]])


@pytest.mark.parametrize("moments", [(1e-3, 1e-3, 5e-3), (0, 0, 0)])
def test_an_impossible_inertia_on_a_moving_link_is_raised(moments):
    with pytest.warns(UserWarning, match="raised the impossible or zero inertia of 'arm'"):
        arm = compiled(urdf(BASE, link("arm", inertial(3, moments)), joint("base", "arm"))).body("arm")
    assert arm.mass == 3
    assert (np.sort(arm.inertia) >= moments).all()
    assert 0 < arm.inertia.min() <= arm.inertia.max() < 6e-3


def test_a_massless_link_between_two_joints_changes_little_and_steps():
    leg = link("leg", inertial(5, xyz="0 0 -0.5"))
    text = urdf(link("base"), link("cross"), leg, joint("base", "cross"), joint("cross", "leg", axis="1 0 0"))
    with pytest.warns(UserWarning, match="small inertia to the massless 'cross'"):
        m = compiled(text)
    assert m.body_mass.sum() == pytest.approx(5, rel=1e-4)
    assert_allclose(mass_matrix(m), np.eye(2) * (0.01 + 5 * 0.5**2), rtol=2e-4)
    assert (report := verify(m, None, states=200, per_kind=0, actuation="joints")).passed, report


@pytest.mark.parametrize(
    ("kind", "attributes", "bounds", "effort"),
    [
        ("prismatic", 'upper="0.04" effort="5"', [0, 0.04], 5),
        ("revolute", 'lower="-2" effort="-1"', [-2, 0], None),
        ("revolute", 'effort="5" velocity="1"', None, 5),
        ("revolute", 'lower="-inf" upper="inf" effort="0"', None, None),
        ("continuous", 'lower="1" upper="-1" effort="5"', None, 5),
    ],
)
def test_limits(kind, attributes, bounds, effort):
    m = compiled(urdf(BASE, ARM, joint("base", "arm", kind, limit=f"<limit {attributes}/>")), actuation="motors")
    assert (m.jnt_range[0].tolist() if m.jnt_limited[0] else None) == bounds
    assert (m.jnt_actfrcrange[0, 1] if m.jnt_actfrclimited[0] else None) == effort
    assert (m.actuator_ctrlrange[0, 1] if m.actuator_ctrllimited[0] else None) == effort


def test_a_first_link_never_meets_a_fixed_base_but_meets_the_ground():
    swinging = link("arm", inertial(), collision(xyz="0 0 0.3")), joint("base", "arm", xyz="0 0 0.3")
    hand = link("hand", inertial(), collision(xyz="0 0 0.3")), joint("arm", "hand", xyz="0 0 0.3")
    text = urdf(BASE, *swinging, *hand)
    assert touching(compiled(text), [np.pi, 0]) == set()
    assert touching(compiled(text), [2.6, 1.5]) == {frozenset(("world", "hand"))}
    assert frozenset(("world", "arm")) in touching(compiled(text, ground=True), [np.pi, np.pi])


@pytest.mark.parametrize("floating_base", [False, True])
def test_pairs_that_overlap_at_the_start_are_left_out_and_others_on_request(floating_base):
    places = {"left": "0.5 0 0", "right": "0.6 0 0", "far": "1 0 0"}
    fingers = [
        link(name, inertial(), collision()) + joint("base", name, "prismatic", xyz, axis="1 0 0")
        for name, xyz in places.items()
    ]
    text, root = urdf(BASE, *fingers), [0, 0, 0, 1, 0, 0, 0] * floating_base
    assert touching(compiled(text, floating_base=floating_base), [*root, 0, 0, -0.25]) == {frozenset(("right", "far"))}
    assert touching(compiled(text, floating_base=floating_base, self_collision=False), [*root, 0, 0, -0.45]) == set()


def test_without_self_collision_an_mjcf_robot_meets_only_other_things():
    text = """<mujoco><default><geom size="0.1"/></default><worldbody>
      <body name="robot"><freejoint/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
        <body name="a"><joint/><geom name="a"/></body> <body name="b" pos="0.15 0 0"><joint/><geom name="b"/></body>
      </body>
      <body name="ball" pos="0.3 0 0"><freejoint/><geom/></body>
    </worldbody><contact><pair geom1="a" geom2="b"/></contact></mujoco>"""
    assert len(touching(compiled(text))) == 2
    assert touching(compiled(text, self_collision=False)) == {frozenset(("b", "ball"))}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<robot", '\n  <?xml version="1.0"?>\n<!-- one -- two -->\n<robot'),
        ("</robot>", "</robot>\n\0stray text"),
        ("</robot>", '<sensor:camera note="a & b"><image/></sensor:camera></robot>'),
        ("</robot>", '<transmission><joint name="to arm"/></transmission><material name="m"/></robot>'),
        ("<collision>", '<collision name="same"><contact_coefficients mu="1"/>'),
        ("<collision>", "<collision><geometry/></collision><collision>"),
        ('xyz="0 0 0.5"', 'xyz="  0, 0,\n\t+5.0E-1 "'),
        ('rpy="0 0 0"', 'rpy=""'),
        (' ixy="0" ixz="0" iyz="0"', ""),
        ("<limit", '<origin xyz="9 9 9"/><limit'),
        ('"', "'"),
        ("\n", "\r\n"),
    ],
)
def test_xml_that_other_readers_take(old, new):
    ours, plain = Model(compiled(PLAIN.replace(old, new))), Model(compiled(PLAIN))
    fields = vars(plain).keys() - {"digest", "compiled", "names"}
    assert [name for name in fields if not np.array_equal(getattr(ours, name), getattr(plain, name))] == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('lower="-1"', 'lower="2"', "'to arm' has lower=2 above upper=1 in line 5"),
        ('upper="1"', 'upper="1,5"', 'upper="1,5" in line 5 is not a number'),
        ("0 0 0.5", "$(optenv XYZ 0 0 0.5)", r"it is xacro.*\$\(optenv XYZ 0 0 0.5\) in line 5"),
        ("0 0 0.5", "0 0 0,5", "line 5"),
        ('value="2"', 'value="-2"', "'base' needs a finite mass of at least 0"),
        ("</link>", "</joint>", "line 2: </joint> closes <link>"),
        ("</robot>", "", "ends inside <robot>"),
        ('ixx="0.01"', 'ixx="NaN"', 'ixx="NaN" in line 2 is not a number'),
        ('link name="arm"', 'link name="base"', "link 'base' is defined again in line 3"),
        ('child link="arm"', 'child link="leg"', "'to arm' in line 4 names the link 'leg'"),
        ("</robot>", joint("arm", "base") + "</robot>", "'to base' in line 6 closes a loop"),
        ('0.5" rpy="0 0 0"', '0.5" quat_xyzw="0 0 1"', "line 5 must be a quaternion"),
        ('0.5" rpy', '0.5" quat_xyzw="0 0 0 1" rpy', "no rpy beside it"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        PhyzVectorEnv(PLAIN.replace(old, new))


def test_a_spec_can_be_edited_before_an_env_takes_it():
    spec = read_urdf(PLAIN.replace('lower="-1"', ""))
    spec.add_key(name="home", qpos=[0.5])
    spec.worldbody.add_body(name="box", pos=(0, 0, 0.6)).add_geom(size=(0.1, 0, 0))
    m = compiled(spec, self_collision=False)
    assert (m.key_qpos.tolist(), m.jnt_range.tolist()) == ([[0.5]], [[0, 1]])
    assert len(touching(m)) == 1
    with pytest.raises(ValueError, match="pendulum is not a URDF"):
        read_urdf("pendulum")


@pytest.mark.parametrize("xyzw", [(0.1, -0.7, 0.4, 0.3), (1, 0, 0, 0), (0.5, 0.5, -0.5, 0.5), (0.2, -0.6, 0.2, 0.6)])
def test_an_origin_may_have_a_quaternion(xyzw):
    m = compiled(PLAIN.replace('0.5" rpy="0 0 0"', '0.5" quat_xyzw="{} {} {} {}"'.format(*xyzw)))
    expected = np.roll(xyzw, 1) / np.linalg.norm(xyzw)
    assert_allclose(m.body_quat[1] * np.sign(m.body_quat[1] @ expected), expected, atol=1e-12)


def test_a_planar_joint_has_no_bounds():
    assert compiled(PLAIN.replace("revolute", "planar")).jnt_limited.tolist() == [0, 0, 0]


def test_a_mimic_of_a_missing_joint_is_named():
    with pytest.warns(UserWarning, match=r"missing or fixed: 'to arm' \(of 'knee'\)"):
        assert compiled(PLAIN.replace("<limit", '<mimic joint="knee"/><limit')).neq == 0


TOOL = urdf(BASE, ARM, link("tip", collision()), joint("base", "arm", xyz="0 0 0.1"), joint("arm", "tip", "fixed"))


def test_an_attached_urdf_keeps_its_links_and_joins_the_robot():
    spec = read_urdf(PLAIN)
    spec.attach(read_urdf(TOOL), prefix="tool/", frame=spec.body("arm").add_frame(pos=(0, 0, -0.5)))
    m = compiled(spec)
    links = {name: (x.body, *x.geoms) for name, x in urdf_links(m).items()}
    assert links == {"base": (0, 0), "arm": (1, 1), "tool/base": (1, 2), "tool/arm": (2, 3), "tool/tip": (2, 4)}
    assert touching(m) == set()


@pytest.mark.parametrize("self_collision", [True, False])
def test_two_urdfs_in_a_scene_meet_each_other_and_do_not_jam(self_collision):
    scene = mujoco.MjSpec()
    for prefix, x in (("left/", 0), ("right/", 0.19)):
        scene.attach(read_urdf(TOOL), prefix=prefix, frame=scene.worldbody.add_frame(pos=(x, 0, 0)))
    m = compiled(scene, self_collision=self_collision)
    assert urdf_links(m)["right/tip"].geoms == {5}
    assert touching(m) == {frozenset((f"left/{a}", f"right/{b}")) for a in ("arm", "tip") for b in ("arm", "tip")}
