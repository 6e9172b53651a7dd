"""The search for each feature's formula and adduct."""
