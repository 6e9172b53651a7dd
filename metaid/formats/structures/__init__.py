"""Readers of structure files, including files with a measurement or a true answer for each structure."""
