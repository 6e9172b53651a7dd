"""Scores of a candidate structure from one feature's own spectrum."""
