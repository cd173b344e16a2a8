import pytest

from shadow_core.errors import ConfigError
from shadow_core.urdf import read_links
from shadow_sim.robosuite import simulator


def test_a_missing_extra_is_named_with_its_make_target(monkeypatch):
    monkeypatch.setattr(simulator, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match="make robosuite"):
        simulator.Robosuite().robot("panda+franka_hand")


def test_another_mujoco_is_refused_before_it_is_imported(monkeypatch):
    monkeypatch.setattr(simulator, "find_spec", lambda _: True)
    monkeypatch.setattr(simulator, "version", {"robosuite": "1.5.2", "mujoco": "4.2.0"}.get)
    with pytest.raises(ConfigError, match=r"needs mujoco 3\.3\.x"):
        simulator.Robosuite().open(None, "lift")


@pytest.mark.parametrize(
    "text",
    [
        "<mujoco",
        "<mujoco><worldbody><body/></worldbody></mujoco>",
        "<mujoco><compiler angle='radian'/><worldbody><body euler='0 0 1'/></worldbody></mujoco>",
        "<mujoco><compiler angle='radian'/><worldbody><body><joint type='slide'/></body></worldbody></mujoco>",
    ],
)
def test_mjcf_that_would_be_misread_is_refused(tmp_path, text):
    (tmp_path / "arm.xml").write_text(text)
    with pytest.raises(ConfigError, match="Give a URDF"):
        read_links(str(tmp_path / "arm.xml"))
