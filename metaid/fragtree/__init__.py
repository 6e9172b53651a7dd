"""Molecular formulas and fragmentation trees.

`trees` computes the tree of one precursor formula, `search` ranks the formulas and adducts of a feature, `precursor`
checks the stated ion against other readings, and `training` learns the scoring from a library.
Each imports only the ones named before it.
"""
