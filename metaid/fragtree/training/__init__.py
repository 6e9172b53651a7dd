"""Learning the scoring of trees, and the formula ranker, from a library."""
