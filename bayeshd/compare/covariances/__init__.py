"""`compare_covariances`: spread and correlation between groups."""
