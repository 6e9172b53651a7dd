"""Stage files: atomic writes, provenance, and tables in HDF5."""
