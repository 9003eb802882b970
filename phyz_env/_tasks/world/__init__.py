"""What the argument `world` of a task's methods offers, in the kernel and in `ReferenceEnv` alike."""
