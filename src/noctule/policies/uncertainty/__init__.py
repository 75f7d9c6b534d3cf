"""HARMONIC's probabilistic models, learned online, and the parts that act on them."""
