"""One plain function for each command: paths and settings in, a file out."""
