"""The probability that a candidate is the compound, false discovery rates, and each feature's level.

A feature is junk, a compound that is not among its candidates, or one that is. `support` and `lists` describe how well
its spectrum fits each case, `calibration` turns those descriptions into likelihoods, and `shares` estimates from the
whole run how common each case is.
"""
