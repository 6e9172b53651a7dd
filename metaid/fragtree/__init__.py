"""Molecular formulas and fragmentation trees.

`trees` computes the tree of one precursor formula, `search` ranks the formulas and adducts of a feature, and `training`
learns the scoring of both from a library. Each imports only the ones named before it.
"""
