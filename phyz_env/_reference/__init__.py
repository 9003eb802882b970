"""Runs a task on plain numpy, with MuJoCo as the physics."""
