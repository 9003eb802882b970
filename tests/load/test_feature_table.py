"""The table of features in docs/models.md. Every word of it must belong to a case here, or be a joining word."""

import itertools
import re
from pathlib import Path

import mujoco
import pytest
from load.test_refusals import CAPSTAN, REFUSED, actuator, free_body, model_text, tendon
from physics.internals import kernel_source

from phyz_env import UnsupportedModelError
from phyz_env._load.load import load_model, resolve_model
from phyz_env._load.unsupported import check_supported

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
FEATURES = PAGE.partition("## Features")[2].partition("\n## ")[0]
CELLS = {
    (row, column): cell
    for row, *cells in re.findall(r"^\| (\w.*?) \| (.*?) \| (.*?) \|$", FEATURES, re.MULTILINE)
    for column, cell in zip(("simulated", "refused"), cells, strict=True)
}
JOINING_WORDS = {"a", "an", "and", "or", "of", "on", "with"}

WEDGE = '<mesh name="wedge" vertex="0 0 0  .1 0 0  0 .1 0  0 0 .1"/>'
SHAPES = [f'type="{kind}" size=".1 .1 .1"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
SHAPES.append('type="mesh" mesh="wedge"')
HILLS = '<hfield name="hills" nrow="3" ncol="3" size="1 1 1 1"/>'
BOBS = "".join(f'<body><joint type="slide"/><geom {shape}/></body>' for shape in SHAPES)
KINDS = ("free", "ball", "hinge", "slide")
TWIN = '<body name="twin"><joint name="knee"/><geom size=".1"/></body>'
SIDES = '<site name="beside" pos="1 0 1.5"/><site name="within" pos="0 0 1.5"/>'
CURVES = 'lengthrange="0 1" gainprm="{0}" biasprm="{0}"'.format("0.75 1.05 8 1 0.5 1.6 1.5 1.3 1.2")
DRIVEN = 'joint="elbow" ctrlrange="0 1"'


def part(name):
    return lambda *texts: [{name: text} for text in texts]


option, body, joint, geom, world, rest = map(part, ("option", "body", "joint", "geom", "world", "rest"))


def cord(*texts):
    return rest(*map(tendon, texts))


def general(*texts):
    return rest(*(actuator("general", f"{DRIVEN} {text}") for text in texts))


def spatial(attributes="", more=""):
    return rest(f'<tendon><spatial {attributes}><site site="anchor"/><site site="tip"/>{more}</spatial></tendon>')


def wrap(side):
    return f'<tendon><spatial><site site="anchor"/><geom geom="post" {side}/><site site="tip"/></spatial></tendon>'


def of_each_joint(attributes="", after=""):
    bodies = (f'<body><joint name="any" type="{kind}" {attributes}/><geom size=".1"/></body>' for kind in KINDS)
    return [{"world": text, "rest": after} for text in bodies]


def equality(text):
    return [{"world": TWIN, "rest": f"{tendon('')}<equality><{text}/></equality>"}]


FLAGS = "gravity spring damper actuation clampctrl eulerdamp "
FLAGS += "constraint equality frictionloss limit contact filterparent refsafe"

# By row, each phrase and the models that show it.
SIMULATED = {
    "Bodies": {
        "Any number of trees": world(free_body('size=".1"') * 3),
        "welded bodies": world('<body><freejoint/><geom size=".1"/><body><geom size=".2"/></body></body>'),
        "inertia from any geom": [{"world": BOBS, "rest": f"<asset>{WEDGE}</asset>", "flag": 'contact="disable"'}],
        "`gravcomp`": body('gravcomp="0.5"'),
        "`actuatorgravcomp`": [{"body": 'gravcomp="1"', "joint": 'actuatorgravcomp="true"'}],
        "mocap bodies": world('<body mocap="true"><geom size=".1"/></body>'),
    },
    "Joints": {
        "Free, ball, hinge and slide": of_each_joint(),
        "several to a body": world('<body><joint type="slide"/><joint/><geom size=".1"/></body>'),
        **{f"`{name}`": joint(f'{name}="0.1"') for name in ("ref", "armature", "frictionloss")},
    },
    "Springs and dampers": {
        "Linear and polynomial, on joints of every kind": of_each_joint('stiffness="1 2 3" damping="1 2 3"'),
        "tendons": cord('stiffness="1 2 3" damping="1 2 3"'),
        "`springref`": joint('stiffness="1" springref="10"'),
        "`springlength`": cord('stiffness="1" springlength="0.1 0.2"'),
        "cables, which only pull": spatial('stiffness="1" damping="1" springlength="0 0.5"'),
    },
    "Limits": {
        "Of hinges, slides, ball joints": joint(*(f'type="{kind}" range="0 1"' for kind in KINDS[1:])),
        "tendons": cord('range="0 1"'),
        "`margin`": joint('range="0 1" margin="0.1"'),
        "`solreflimit`": joint('range="0 1" solreflimit="0.1 2"'),
        "`solimplimit`": joint('range="0 1" solimplimit="0.5 0.6 0.1"'),
    },
    "Tendons": {
        "Fixed": cord(""),
        "spatial from site to site": spatial(),
        "pulleys": spatial(more='<pulley divisor="2"/><site site="anchor"/><site site="tip"/>'),
        "wrapping round a sphere or a cylinder, with or without a `sidesite`, or through one": [
            {"world": f'<geom name="post" type="{kind}" size=".2 .1" pos="0 0 1.5"/>{SIDES}', "rest": wrap(side)}
            for kind in ("sphere", "cylinder")
            for side in ("", 'sidesite="beside"', 'sidesite="within"')
        ],
        "`capstan`": rest(CAPSTAN),
        "`armature`": cord('armature="1"'),
        "`frictionloss`": cord('frictionloss="1"'),
    },
    "Actuators": {
        **{f"`{tag}`": rest(actuator(tag, DRIVEN)) for tag in ("motor", "position", "velocity", "damper", "cylinder")},
        "`intvelocity`": rest(actuator("intvelocity", f'{DRIVEN} actrange="0 1"')),
        "`muscle`": rest(actuator("muscle", f'{DRIVEN} lengthrange="0 1"')),
        "`pid`": rest(actuator("pid")),
        "`dcmotor`": rest(actuator("dcmotor", 'joint="elbow" motorconst="1" resistance="1"')),
        "An actuator's [`delay`](#delays), `damping` and `armature`": general(
            'delay="0.01" nsample="8"', 'damping="1"', 'armature="1"'
        ),
        "`general` with a fixed, affine or muscle gain and bias": general(
            "", 'gaintype="affine" biastype="affine"', f'gaintype="muscle" biastype="muscle" {CURVES}'
        ),
        "`integrator`, `filter`, `filterexact` and `muscle` dynamics": general(
            *(f'dyntype="{kind}"' for kind in ("integrator", "filter", "filterexact", "muscle"))
        ),
        "`actrange`": general('dyntype="filter" actrange="0 1"'),
        "`actearly`": general('dyntype="filter" actearly="true"'),
        "`ctrlrange`": general(""),
        "`forcerange`": general('forcerange="0 1"'),
        "joint's or tendon's `actuatorfrcrange`": joint('actuatorfrcrange="-1 1"') + cord('actuatorfrcrange="-1 1"'),
    },
    "Transmissions": {
        "`joint` and `jointinparent` on every kind of joint": [
            case
            for name in ("joint", "jointinparent")
            for case in of_each_joint("", actuator("motor", f'{name}="any"'))
        ],
        "`tendon`": rest(tendon("") + actuator("motor", 'tendon="cord"')),
        "`body` (adhesion)": rest(actuator("adhesion", 'body="arm" ctrlrange="0 1"')),
        "slider-cranks": rest(actuator("motor", 'cranksite="tip" slidersite="anchor" cranklength="1"')),
        "`site` with or without `refsite`": rest(
            actuator("motor", 'site="tip"'), actuator("motor", 'site="tip" refsite="anchor"')
        ),
    },
    "Fluid": {
        "`density`, `viscosity` and `wind`, on each body's inertia box": option(
            'density="1" viscosity="1" wind="1 0 0"'
        ),
        '`fluidshape="ellipsoid"`': [{"option": 'density="1"', "geom": 'fluidshape="ellipsoid"'}],
    },
    "Shapes that collide": {
        "Any two of plane, sphere, capsule, ellipsoid, cylinder, box and mesh, which collides as its convex hull": [
            {"world": BOBS * 2, "rest": f"<asset>{WEDGE}</asset>"}
        ],
        "height fields with all but planes ([collisions](#collisions))": [
            {"world": f'{BOBS}<geom type="hfield" hfield="hills"/>', "rest": f"<asset>{WEDGE}{HILLS}</asset>"}
        ],
    },
    "Contacts": {
        "Every `condim`": geom(*(f'priority="1" condim="{condim}"' for condim in (1, 3, 4, 6))),
        "pyramidal and elliptic cones": option('cone="pyramidal"', 'cone="elliptic"'),
        "`impratio`": option('impratio="10"'),
        **{
            f"`{name}`": geom(f'{name}="1"')
            for name in ("margin", "gap", "adhesion", "priority", "contype", "conaffinity")
        },
        "`solref` in both forms": geom('solref="0.1 2"', 'solref="-100 -10"'),
        "`solimp`": geom('solimp="0.5 0.6 0.1 0.3 3"'),
        "`fricmix`": [{"option": f'fricmix="{rule}"', "geom": 'priority="1"'} for rule in ("max", "geometric", "min")],
        "`solmix`": option('solmix="average"', 'solmix="series"'),
        "`<pair>`": rest('<contact><pair geom1="floor" geom2="hand" friction="1 1"/></contact>'),
        "`<exclude>`": rest('<contact><exclude body1="world" body2="arm"/></contact>'),
    },
    "Other constraints": {
        "Connect": equality('connect body1="arm" anchor="0 0 0"'),
        "weld": equality('weld body1="arm" body2="twin"'),
        "joint": equality('joint joint1="elbow" joint2="knee"'),
        "tendon equalities": equality('tendon tendon1="cord"'),
        "as `active` or not as in the file": equality('weld body1="arm" active="false"'),
        "[`noslip_iterations`](#noslip)": option('noslip_iterations="3"', 'noslip_iterations="3" cone="elliptic"'),
    },
    "Integrators": {
        "`Euler`, with implicit joint damping": joint('damping="1"'),
        **{f"`{name}`": option(f'integrator="{name}"') for name in ("implicit", "implicitfast", "RK4")},
    },
    "Flags": {
        **{f"`{name}`": [{"flag": f'{name}="disable"'}] for name in FLAGS.split()},
        "`actuatorgroupdisable`": [{"option": 'actuatorgroupdisable="0"', "rest": actuator("motor")}],
    },
}

# By row, each phrase and how the messages of test_refusals.py begin.
REFUSALS = {
    "Bodies": {"Flexes": ["flex"], "plugins": ["plugins"]},
    "Joints": {"Negative `armature` or `frictionloss`": ["negative armature", "negative frictionloss"]},
    "Springs and dampers": {
        "`springyield`": ["springyield"],
        "negative damping of a joint or an actuator": ["negative damping: joint", "negative damping: actuator"],
    },
    "Limits": {"An infinite `range`": ["infinity in jnt_range"]},
    "Tendons": {
        "Spools and chains of several geoms": ["spools", "wrapping chains"],
    },
    "Actuators": {
        "`orientation`": ["so3"],
        "user types": ["user dynamics", "user gain", "user bias"],
        "`general` that mixes `pid` or `dcmotor` with other types": ["a mix of"],
    },
    "Transmissions": {"`body` with a bias, or a gain that is not fixed": ["a body transmission"]},
    "Fluid": {
        "Negative density or viscosity": ["negative option density", "negative option viscosity"],
    },
    "Shapes that collide": {
        "SDFs": ["sphere-sdf"],
        "height field on a plane or on another": ["plane-hfield", "hfield-hfield"],
    },
    "Contacts": {
        **{f"`{name}`": [name] for name in ("surfacevel", "solreffriction")},
        "`solref` that mixes the forms": ["one positive number"],
    },
    "Other constraints": {"Flex equalities": ["flex equalities"], "`primalnoslip`": ["flag primalnoslip"]},
    "Integrators": {"`discrete`": ["integrator discrete"]},
    "Flags": {"Any other change that is not listed below": ["flag override", "flag sleep"]},
}
CASES = {"simulated": SIMULATED, "refused": REFUSALS}


def each_phrase(rows):
    return [pytest.param(x, id=f"{row}: {phrase}") for row, phrases in rows.items() for phrase, x in phrases.items()]


def test_the_table_and_the_cases_have_the_same_rows():
    assert set(CELLS) == {(row, column) for column, rows in CASES.items() for row in rows}
    assert FEATURES.count("\n|") == 2 + len(SIMULATED)


@pytest.mark.parametrize(("row", "column"), CELLS)
def test_a_cell_says_just_what_its_cases_show(row, column):
    left = CELLS[row, column]
    for phrase in sorted(CASES[column][row], key=len, reverse=True):
        assert phrase in left
        left = left.replace(phrase, " ", 1)
    assert set(re.findall(r"\w+", left)) <= JOINING_WORDS, left


@pytest.mark.parametrize("models", each_phrase(SIMULATED))
def test_what_is_simulated_becomes_a_kernel(models):
    for parts in models:
        assert "fn evaluate()" in kernel_source(load_model(resolve_model(model_text(**parts))))


@pytest.mark.parametrize("beginnings", each_phrase(REFUSALS))
def test_what_is_refused_has_a_case_of_refusal_by_name(beginnings):
    for beginning in beginnings:
        assert any(named.startswith(beginning) for *_, named in REFUSED), beginning


def test_every_flag_that_the_page_does_not_list_is_refused_by_name():
    listed = CELLS["Flags", "simulated"] + re.search(r"^- The flags .*", FEATURES, re.MULTILINE)[0]
    kinds = (("disableflags", mujoco.mjtDisableBit), ("enableflags", mujoco.mjtEnableBit))
    for field, (label, bit) in itertools.chain(*(itertools.product([f], e.__members__.items()) for f, e in kinds)):
        if not (name := label.partition("_")[2].lower()):
            continue  # the number of flags
        m = mujoco.MjModel.from_xml_string(model_text())
        setattr(m.opt, field, int(bit))
        if f"`{name}`" in listed:
            check_supported(m, "the model")
        else:
            with pytest.raises(UnsupportedModelError, match=f"flag {name}="):
                check_supported(m, "the model")
