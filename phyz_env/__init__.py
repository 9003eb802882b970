"""Thousands of MuJoCo-accurate worlds in one GPU dispatch."""
