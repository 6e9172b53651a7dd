"""Biomarker statistics: which features of a quantification table separate a study's groups."""
