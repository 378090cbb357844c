"""Functions of sampled signals."""
