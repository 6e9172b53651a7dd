"""Identify small molecules from tandem mass spectra."""

__version__ = "0.1.0"
