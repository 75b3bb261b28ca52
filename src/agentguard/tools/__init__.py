"""Guards for the functions that a model calls."""
