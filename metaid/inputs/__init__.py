"""Users' files, read and checked, as the arrays that the science takes."""
