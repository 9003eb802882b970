"""PPO, as `phyz-env train` runs it. `run` loads `trainer` late, since it and its parts import torch."""
