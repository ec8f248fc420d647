"""Formats with a library of their own."""
