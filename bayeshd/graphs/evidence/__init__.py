"""Tests and marginal likelihoods for colored graphs."""
