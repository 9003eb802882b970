"""What is not simulated is refused at load, by name; what cannot change the motion is accepted."""

import pytest

from phyz_env import PhyzVectorEnv, UnsupportedModelError
from phyz_env._load.load import load_model

TEMPLATE = """
<mujoco>
  <option {option}><flag {flag}/></option>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="0"/>
    <site name="anchor" pos="0 0 2"/>
    <body name="arm" pos="0 0 1" {body}>
      <joint name="elbow" {joint}/>
      <geom name="hand" size="0.1 0.1 0.1" pos="0.2 0 0" {geom}/>
      <site name="tip" pos="0.3 0 0"/>
    </body>
    {world}
  </worldbody>
  {rest}
</mujoco>
"""
TERRAIN = (
    '<asset><hfield name="hills" nrow="{0}" ncol="{0}" size="{1} {1} 1 1"/></asset>'
    '<worldbody><geom type="hfield" hfield="hills"/></worldbody>'
)
MOVING_TERRAIN = (
    '<worldbody><body><freejoint/><geom size="1"/><geom name="tray" type="hfield" hfield="hills"/></body></worldbody>'
)
ROPE = '<flexcomp name="rope" dim="1" count="3 1 1"><edge equality="true"/></flexcomp>'
PLUGIN = '<extension><plugin plugin="mujoco.pid"/></extension>'
SDF = (
    '<asset><mesh name="wedge" vertex="0 0 0  1 0 0  0 1 0  0 0 1"/></asset>'
    '<worldbody><geom name="rock" type="sdf" mesh="wedge"/></worldbody>'
)
WRAPPED = '<tendon><spatial name="cord"><site site="anchor"/><geom geom="hand"/><site site="tip"/></spatial></tendon>'
CHAIN = WRAPPED.replace('<geom geom="hand"/>', '<geom geom="a" sidesite="tip"/><geom geom="b" sidesite="tip"/>')
CHAIN += '<worldbody><geom name="a" type="cylinder" size=".1 1" pos="1 1 0"/>'
CHAIN += '<geom name="b" type="cylinder" size=".1 1" pos="2 0 0"/></worldbody>'
SPOOL = WRAPPED.replace('"anchor"/><geom geom="hand"', '"knot"/><geom geom="drum" turns="2"')
SPOOL += '<worldbody><body><joint/><geom name="drum" type="cylinder" size=".1 1"/><site name="knot" pos=".1 0 0"/>'
SPOOL += "</body></worldbody>"
CAPSTAN = WRAPPED.replace('<geom geom="hand"/>', '<site site="eye" capstan="0.3"/>').replace(
    '"cord"', '"cord" stiffness="1" springlength="0 1"'
)
CAPSTAN += '<worldbody><site name="eye" pos="1 0 2"/></worldbody>'


def model_text(**parts):
    return TEMPLATE.format_map(dict.fromkeys(("option", "flag", "body", "joint", "geom", "world", "rest"), "") | parts)


def tendon(attributes):
    return f'<tendon><fixed name="cord" {attributes}><joint joint="elbow" coef="1"/></fixed></tendon>'


def actuator(tag, attributes='joint="elbow"'):
    return f'<actuator><{tag} name="drive" {attributes}/></actuator>'


def free_body(geom, count=1):
    return f'<body pos="1 0 1"><freejoint/><replicate count="{count}"><geom {geom}/></replicate></body>'


REFUSED = [
    ("option", 'integrator="discrete"', "integrator discrete"),
    ("option", 'density="-1"', "negative option density"),
    ("option", 'impratio="0"', "impratio"),
    ("flag", 'primalnoslip="enable"', 'flag primalnoslip="enable"'),
    ("option", 'timestep="0"', "timestep"),
    ("option", 'viscosity="-1"', "negative option viscosity"),
    ("option", 'gravity="0 0 -inf"', "infinity in option gravity"),
    ("flag", 'override="enable"', 'flag override="enable"'),
    ("flag", 'sleep="enable"', 'flag sleep="enable"'),
    ("joint", 'frictionloss="-1"', "negative frictionloss: joint 'elbow'"),
    ("joint", 'armature="-0.001"', "negative armature: joint 'elbow'"),
    ("joint", 'stiffness="1" springyield="1"', "springyield: joint 'elbow'"),
    ("joint", 'damping="-1"', "negative damping: joint 'elbow'"),
    ("joint", 'damping="nan"', "NaN in dof_damping"),
    ("joint", 'range="-inf inf"', "infinity in jnt_range"),
    ("joint", 'range="0 1" solreflimit="-100 1"', "one positive number: joint 'elbow'"),
    ("geom", 'gap="-0.01"', "negative gap: geom 'hand'"),
    ("geom", 'surfacevel="1 0 0 0 0 0"', "surfacevel: geom 'hand'"),
    ("geom", 'solref="1 -10" priority="1"', "one positive number: geom 'floor', 'hand'"),
    ("rest", TERRAIN.format(300, 0.1), "over 256 cells of a height field across: geom 'hand'"),
    ("rest", TERRAIN.format(2900, 100), "over 8388608 samples in all: hfield 'hills'"),
    ("world", free_body('size="1" contype="0" conaffinity="0"') * 43, "259 degrees of freedom"),
    ("world", free_body('size="1"', 260) * 2, "over the limit of 65536"),
    ("world", ROPE, "flex\n"),
    ("world", ROPE, "flex equalities"),
    ("rest", PLUGIN + actuator("plugin", 'joint="elbow" plugin="mujoco.pid"'), "plugins"),
    ("rest", SDF, "sphere-sdf contacts: geom 'rock'"),
    ("rest", TERRAIN.format(2, 1) + MOVING_TERRAIN, "hfield-hfield contacts"),
    ("rest", TERRAIN.format(2, 1) + MOVING_TERRAIN, "plane-hfield contacts: geom 'tray'"),
    ("rest", '<contact><pair geom1="floor" geom2="hand" solreffriction="1 1"/></contact>', "solreffriction: pair #0"),
    ("rest", tendon('frictionloss="-1"'), "negative frictionloss: tendon 'cord'"),
    ("rest", SPOOL, "spools (turns): tendon 'cord'"),
    ("rest", CHAIN, "wrapping chains (geoms in a row): tendon 'cord'"),
    ("rest", actuator("general", 'joint="elbow" dyntype="user"'), "user dynamics (dyntype): actuator 'drive'"),
    ("rest", actuator("general", 'joint="elbow" gaintype="user"'), "user gain (gaintype): actuator 'drive'"),
    ("rest", actuator("general", 'joint="elbow" biastype="user"'), "user bias (biastype): actuator 'drive'"),
    ("rest", actuator("general", 'joint="elbow" biastype="dcmotor" dynprm="0" actearly="true"'), "a mix of dcmotor"),
    ("rest", actuator("motor", 'joint="elbow" delay="1" nsample="500"'), "over 256 time steps: actuator 'drive'"),
    ("rest", actuator("motor", 'joint="elbow" damping="1 -1"'), "negative damping: actuator 'drive'"),
    ("rest", actuator("motor", 'joint="elbow" armature="-0.001"'), "negative armature: actuator 'drive'"),
    ("rest", actuator("orientation", 'site="tip" refsite="anchor"'), "so3 gain (gaintype): actuator 'drive'"),
    ("rest", actuator("general", 'body="arm" biastype="affine"'), "a body transmission with a bias"),
]

ACCEPTED = [
    ("option", 'solver="PGS" iterations="1" tolerance="0.1" jacobian="sparse"'),
    ("flag", 'warmstart="disable" energy="enable" island="disable" nativeccd="disable"'),
    ("geom", 'type="box" condim="6" priority="2" contype="0" conaffinity="0"'),
    ("geom", 'friction="0"'),
    ("rest", TERRAIN.format(257, 0.1)),
    ("rest", CAPSTAN + '<option noslip_iterations="1"><flag frictionloss="disable"/></option>'),
    ("rest", '<sensor><jointpos joint="elbow"/><accelerometer site="tip"/></sensor>'),
    ("rest", actuator("motor", 'joint="elbow" ctrlrange="0 inf"')),
]


@pytest.fixture
def model(tmp_path):
    def write(**parts):
        path = tmp_path / "model.xml"
        path.write_text(model_text(**parts))
        return path

    return write


@pytest.mark.filterwarnings("ignore:.*XML contains a 'NaN'")
@pytest.mark.parametrize(("part", "text", "named"), REFUSED, ids=[named for *_, named in REFUSED])
def test_refused_by_name(model, part, text, named):
    with pytest.raises(UnsupportedModelError) as caught:
        load_model(model(**{part: text}))
    assert named in str(caught.value).partition("does not simulate")[2]


@pytest.mark.parametrize(("part", "text"), ACCEPTED)
def test_accepted(model, part, text):
    assert load_model(model(**{part: text})).nv == 1


def test_the_env_lists_every_feature_at_once_with_the_file(model):
    path = model(flag='sleep="enable"', joint='damping="-1"', world=free_body('size="1" surfacevel="1 0 0 0 0 0"', 6))
    with pytest.raises(UnsupportedModelError) as caught:
        PhyzVectorEnv(path)
    assert str(caught.value).splitlines() == [
        f"{path} uses what phyz-env does not simulate:",
        '  - flag sleep="enable"',
        "  - negative damping: joint 'elbow'",
        "  - surfacevel: geom #2, #3, #4, #5 and 2 more",
    ]
