"""Dispatchers for machines with shared nodes and a power cap, after Borghesi et al."""
