"""The engine: from a design and a table to p-values, Bayes factors and each variable's estimate."""
