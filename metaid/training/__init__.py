"""The parts of training that span the method: the corpus, simulated queries, and the fits of ranking and confidence."""
