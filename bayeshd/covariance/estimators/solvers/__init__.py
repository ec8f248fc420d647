"""The optimisers behind the estimators, which take plain matrices."""
