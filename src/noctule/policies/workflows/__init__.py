"""Parts for jobs with dependencies and container images."""
