"""MuJoCo's equations over scalars that are numbers or symbols."""
