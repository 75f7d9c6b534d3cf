"""The learned parts: a scorer that runs every round, and a graph attention network that steers it."""
