"""Sampling, diagnostics and marginal likelihoods for PyMC models."""

from bayeshd.core.scratch import ensure_pytensor_folder

ensure_pytensor_folder()
