"""Relations between the features of one run: ions of one compound, similar spectra, and series of contaminants.

Ions of one compound are found in four steps, from the inputs in `run`:

1. `links` proposes pairs of features whose masses fit two ions of one molecule.
2. `odds` learns from the run how likely each link is to be real, and weighs it by `intensities`.
3. `compounds` chooses the groups: each is a main ion, and the features that are linked to it.
4. `ions` says what follows for each feature: its formula, its adduct and its relation to the main ion.

The other two modules are independent of these steps. `similar` builds a molecular network from the spectra alone, and
`contaminants` recognises polymers and salt clusters.
"""
