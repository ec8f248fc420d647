"""Models of Gaussian rows whose means differ."""
