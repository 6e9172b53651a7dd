"""Readers of spectrum files, with one module for each format. `detect` chooses one, and says how to add one."""
