"""Run-time predictors that learn from ended jobs."""
