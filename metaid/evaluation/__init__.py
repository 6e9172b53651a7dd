"""Measuring ranks and confidence against known answers."""
