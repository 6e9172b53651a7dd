"""The probability that a candidate is the compound, and each feature's level.

`support` and `junk_share` weigh whether a spectrum is junk, and `model` whether a real one's compound is a candidate.
"""
