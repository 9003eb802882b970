"""The sweep of URDFs weighs the links that move, and counts a refused robot as failed."""

from xml.etree import ElementTree

from load.urdfs import inertial, joint, link, urdf, written

from scripts import sweep_urdfs

ROBOT = urdf(
    link("world"),
    *(link(name, inertial(mass)) for name, mass in {"stand": 8, "base": 4, "arm": 2, "tool": 1}.items()),
    joint("stand", "base", "fixed"),
    joint("world", "stand", "fixed"),
    joint("base", "arm"),
    joint("arm", "tool", "fixed"),
)


def test_only_links_that_move_are_weighed():
    assert sweep_urdfs.stated_mass(ElementTree.fromstring(ROBOT)) == 3
    assert sweep_urdfs.stated_mass(ElementTree.fromstring(ROBOT.replace("world", "root"))) == 15


def test_a_refused_robot_fails_and_a_rigid_one_does_not_count(tmp_path, capsys):
    written(tmp_path / "rigid.urdf", ROBOT.replace("revolute", "fixed"))
    written(tmp_path / "swapped.urdf", ROBOT.replace('lower="-1"', 'lower="2"'))
    assert sweep_urdfs.main([str(tmp_path)]) == 1
    row, total = capsys.readouterr().out.splitlines()
    assert row.startswith("FAIL swapped.urdf")
    assert total.startswith("0 of 1 ")
