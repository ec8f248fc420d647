"""The Poisson log-normal model."""
