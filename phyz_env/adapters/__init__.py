"""A module for each RL library that cannot take a Gymnasium vector env: `sb3`, `rsl_rl` and `tianshou`.

None is imported until it is asked for.
"""
