"""Fragmentation trees: from a spectrum's peaks and a precursor formula to the best tree."""
