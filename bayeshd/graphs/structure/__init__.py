"""Colored graphs and what follows from them alone, without data."""
