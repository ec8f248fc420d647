"""The named tests of covariance matrices, and their null distributions."""
