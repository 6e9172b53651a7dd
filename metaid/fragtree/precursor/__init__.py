"""The check of each precursor: whether its stated m/z, polarity and charge are those of the fragmented ion."""
