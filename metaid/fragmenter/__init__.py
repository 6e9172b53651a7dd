"""The fragment model: from a structure and its adduct to the ions that it should give, and their intensities."""
