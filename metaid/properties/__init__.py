"""What a structure predicts beside its spectrum: its place in a chromatogram, its cross section, and its classes."""
