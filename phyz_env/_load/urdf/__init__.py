"""Reads a URDF as its specification says, where the importer of MuJoCo would misread or refuse it."""
