"""Readers and writers of other programs' files, with one module for each format."""
