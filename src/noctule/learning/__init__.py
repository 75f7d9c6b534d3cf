"""Trains the learned schedulers. Only PPO needs torch and Ray, and imports them when it starts."""
