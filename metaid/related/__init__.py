"""How a run's features bear on each other: ions of one compound, and compounds with similar spectra."""
