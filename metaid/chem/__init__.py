"""Elements, formulas, adducts, isotope patterns and standardised structures."""
