"""Measures an env's error against live MuJoCo and Gymnasium. Nothing else in the package steps MuJoCo."""
