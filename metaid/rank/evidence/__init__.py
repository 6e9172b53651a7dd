"""Evidence from the run and from the user: one module for each kind.

`base` says what a kind provides, `rank.settings.Evidence` lists the kinds, and `kinds` loads them.
"""
