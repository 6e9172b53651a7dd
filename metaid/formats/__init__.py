"""One module for each outside format, in or out."""
