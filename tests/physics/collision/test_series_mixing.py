"""Contact softness under `solmix="series"`, against the parameters of MuJoCo's contacts."""

import itertools

import mujoco
import numpy as np
import pytest

from phyz_env._load.unsupported import check_supported
from phyz_env._physics.collision.mixing import surfaces
from phyz_env._physics.model import Model

SOLREFS = ["0.02 1", "0.005 0.3", "-4000 -30", "-900 0", "0 -20", "0 -70", "0 0"]
SOLIMPS = ["0.9 0.95 0.001 0.5 2", "0 0.7 0.01 0.3 3", "0.5 0.99 0 0.8 1"]


@pytest.mark.parametrize("solmix", ["average", "series"])
def test_every_two_forms_mix_as_in_mujoco(solmix):
    forms = [*itertools.product(SOLREFS, SOLIMPS, [0]), (SOLREFS[1], SOLIMPS[1], 1), (SOLREFS[2], SOLIMPS[2], 2)]
    bodies = "".join(
        f'<body pos="{k}e-3 0 0"><joint/><geom size="1" solref="{ref}" solimp="{imp}" priority="{priority}"/></body>'
        for k, (ref, imp, priority) in enumerate(forms)
    )
    m = mujoco.MjModel.from_xml_string(f'<mujoco><option solmix="{solmix}"/><worldbody>{bodies}</worldbody></mujoco>')
    d = mujoco.MjData(m)
    mujoco.mj_kinematics(m, d)
    mujoco.mj_collision(m, d)
    assert d.ncon == len(forms) * (len(forms) - 1) // 2

    check_supported(m, "the model")
    ours = surfaces(Model(m), d.contact.geom)
    np.testing.assert_allclose(ours.solref, d.contact.solref, rtol=1e-12)
    np.testing.assert_allclose(ours.solimp, d.contact.solimp, rtol=1e-12)
