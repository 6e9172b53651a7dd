"""The probability that a candidate is the compound, and each feature's level."""
