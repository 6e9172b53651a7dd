"""Relations between the features of one run: ions of one compound, and compounds with similar spectra.

Ions of one compound are found in three steps, from the inputs in `run`:

1. `links` proposes pairs of features whose masses fit two ions of one molecule.
2. `odds` learns from the run how likely each link is to be real.
3. `ions` lets linked features support each other's formula and adduct, and groups them by compound.

`similar` is independent of these steps. It builds a molecular network from the spectra alone.
"""
