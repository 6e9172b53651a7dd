"""Elements, formulas, adducts, isotope patterns and standardised structures."""

# Saved in stage files, and checked on load. A change to any result of `structure.standardise` needs a new name.
STANDARDISER = "inchi-parent-1"
