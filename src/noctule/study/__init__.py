"""Runs schedulers on inputs, measures the schedules and stores the results."""
