"""Vector wrappers that work in every autoreset mode, and have no Python loop over the worlds."""

from typing import TYPE_CHECKING, Any

from phyz_env import _exports
from phyz_env.wrappers._episodes import RecordEpisodeStatistics
from phyz_env.wrappers._normalize import NormalizeObservation, NormalizeReward

if TYPE_CHECKING:
    from phyz_env.wrappers._torch import ToTorch as ToTorch

__all__ = ["NormalizeObservation", "NormalizeReward", "RecordEpisodeStatistics"]

_exports.export(__name__, __all__)


def __getattr__(name: str) -> Any:
    """`ToTorch` imports torch, so it loads on request."""
    if name == "ToTorch":
        from phyz_env.wrappers._torch import ToTorch

        return ToTorch
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
