"""Molecular fingerprints: their bits, and a model's vocabulary of them."""
