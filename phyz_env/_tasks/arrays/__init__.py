"""The arrays that a task computes with: traced ones for the kernel, and plain ones for `ReferenceEnv`."""

from phyz_env._tasks.arrays import algebra, functions, traced

traced.FUNCTIONS |= functions.FUNCTIONS | algebra.FUNCTIONS
