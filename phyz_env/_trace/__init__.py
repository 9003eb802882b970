"""Runs ordinary Python arithmetic over symbols and prints it as WGSL. The same code runs on floats."""
