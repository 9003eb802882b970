"""Gymnasium's eleven MuJoCo tasks."""
