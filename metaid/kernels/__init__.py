"""Spectrum and tree kernels."""
