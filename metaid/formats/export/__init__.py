"""Writers of the formats that `export` offers: one module for each."""
