"""Candidate scores, the fragment model, their fusion and confidence."""
