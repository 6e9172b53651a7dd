"""Ranking candidate structures, in two passes.

`first_pass` scores each feature's candidates by its own spectrum (`scores`), and can be sharded. `last_pass` needs the
whole run: it adds the prior and further evidence (`evidence`), and gives each candidate a confidence (`confidence`).
"""
