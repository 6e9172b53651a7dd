"""Readers of structure files, and of those that give measurements or answers beside the structures."""
