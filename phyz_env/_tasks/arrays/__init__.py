"""The arrays that a task computes with: traced ones for the kernel, and plain ones for `ReferenceEnv`."""
