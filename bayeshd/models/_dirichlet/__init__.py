"""The Dirichlet-multinomial and its mixtures."""
