"""Schedule HPC batch jobs for performance, energy and resilience at once."""
