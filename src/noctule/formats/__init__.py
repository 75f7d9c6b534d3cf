"""Readers and writers of job logs, platforms, failures and tariffs."""
