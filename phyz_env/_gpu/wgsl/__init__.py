"""Reads and rewrites the text of kernels."""
