"""Estimators of covariance and precision matrices, their tuning and their results."""
