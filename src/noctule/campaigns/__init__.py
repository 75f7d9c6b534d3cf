"""Studies of many runs: campaign files, tuning, and the Ray processes that share the work."""
