"""The tasks of the DeepMind Control Suite. Their models come from the installed package dm-control."""

from phyz_env import _exports
from phyz_env.tasks.control_suite._pendulums import (
    AcrobotSwingup,
    AcrobotSwingupSparse,
    CartpoleBalance,
    CartpoleBalanceSparse,
    CartpoleSwingup,
    CartpoleSwingupSparse,
    PendulumSwingup,
)
from phyz_env.tasks.control_suite._quadrupeds import DogRun, DogStand, DogTrot, DogWalk, QuadrupedRun, QuadrupedWalk
from phyz_env.tasks.control_suite._reaching import (
    BallInCupCatch,
    FingerSpin,
    FingerTurnEasy,
    FingerTurnHard,
    ManipulatorBringBall,
    PointMassEasy,
    ReacherEasy,
    ReacherHard,
)
from phyz_env.tasks.control_suite._runners import (
    CheetahRun,
    HopperHop,
    HopperStand,
    HumanoidRun,
    HumanoidStand,
    HumanoidWalk,
    WalkerRun,
    WalkerStand,
    WalkerWalk,
)
from phyz_env.tasks.control_suite._swimmers import FishSwim, FishUpright, SwimmerSwimmer6, SwimmerSwimmer15

__all__ = [
    "AcrobotSwingup",
    "AcrobotSwingupSparse",
    "BallInCupCatch",
    "CartpoleBalance",
    "CartpoleBalanceSparse",
    "CartpoleSwingup",
    "CartpoleSwingupSparse",
    "CheetahRun",
    "DogRun",
    "DogStand",
    "DogTrot",
    "DogWalk",
    "FingerSpin",
    "FingerTurnEasy",
    "FingerTurnHard",
    "FishSwim",
    "FishUpright",
    "HopperHop",
    "HopperStand",
    "HumanoidRun",
    "HumanoidStand",
    "HumanoidWalk",
    "ManipulatorBringBall",
    "PendulumSwingup",
    "PointMassEasy",
    "QuadrupedRun",
    "QuadrupedWalk",
    "ReacherEasy",
    "ReacherHard",
    "SwimmerSwimmer6",
    "SwimmerSwimmer15",
    "WalkerRun",
    "WalkerStand",
    "WalkerWalk",
]

_exports.export(__name__, __all__)
