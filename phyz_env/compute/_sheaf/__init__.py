"""The sheaf coherence engine: how far vectors on a graph's nodes disagree along its edges."""

from phyz_env.compute._sheaf.restriction import Restriction
from phyz_env.compute._sheaf.routing import Routing
from phyz_env.compute._sheaf.sheaf import Sheaf
from phyz_env.compute._sheaf.spectrum import Spectrum

__all__ = ["Restriction", "Routing", "Sheaf", "Spectrum"]
