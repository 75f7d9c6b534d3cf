"""Runs a scheduler's queue order in a live OAR or Slurm.

What runs inside the resource manager imports only the standard library and a database driver. The policy
itself runs in a child process, where it can be stopped at a deadline.
"""
