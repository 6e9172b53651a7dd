"""Training a model from a library, on arrays alone. In the order of the work:

- `library_fingerprints`: the substructures and classes of a library's compounds
- `corpus`: the reference spectra with their labels and folds
- `svms`, `properties`, `pieces`: the long fits, and how shards divide them
- `simulated_queries`, `decoys`, `candidate_lists`: searches of held-out spectra, whose right answers are known
- `ranker`: the weights of the scores and the confidence model, fitted to those searches
- `assemble`, `summary`, `model`: the finished model
"""
