"""Fragmentation trees: peak cleaning, decomposition, scoring and solving."""
