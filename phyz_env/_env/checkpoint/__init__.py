"""Checkpoints: their file format, the state that they hold, and whether one fits an env."""
