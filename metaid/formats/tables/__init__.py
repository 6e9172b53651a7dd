"""Readers of quantification tables and of sample metadata."""
