"""Gymnasium's Ant."""

from dataclasses import dataclass

from phyz_env._physics.data import Data
from phyz_env._tasks.base import Named, Outcome, Range
from phyz_env._tasks.runners import Locomotion, ground_position
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, sum_of_squares, where, zeros


@dataclass(frozen=True, kw_only=True)
class Ant(Locomotion):
    id = "Ant-v5"
    xml_file = "ant.xml"
    frame_skip = 5
    reward_threshold = 6000.0
    ground_coordinates = 2
    normal_velocity_noise = True

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    healthy_reward: float = 1.0
    main_body: int | str = 1
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (0.2, 1.0)
    contact_force_range: Range = (-1.0, 1.0)
    include_cfrc_ext_in_observation: bool = True

    def observe(self, data: Data) -> dict[str, Vector]:
        forces = clip(data.cfrc_ext[1:], *self.contact_force_range)
        return super().observe(data) | {"cfrc_ext": forces if self.include_cfrc_ext_in_observation else zeros(0)}

    def describe(self, data: Data) -> Named:
        return ground_position(data)

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        velocity = (after.xpos(self.main_body) - before.xpos(self.main_body)) / dt
        healthy = (after.qpos[2] >= self.healthy_z_range[0]) & (after.qpos[2] <= self.healthy_z_range[1])
        forces = clip(after.cfrc_ext, *self.contact_force_range)
        terms = {
            "reward_forward": velocity[0] * self.forward_reward_weight,
            "reward_ctrl": -(sum_of_squares(action) * self.ctrl_cost_weight),
            "reward_contact": -(sum_of_squares(forces) * self.contact_cost_weight),
            "reward_survive": where(healthy, self.healthy_reward, 0.0),
        }
        info = {"x_velocity": velocity[0], "y_velocity": velocity[1], **terms}
        return Outcome(sum(terms.values()), ~healthy & self.terminate_when_unhealthy, info)
