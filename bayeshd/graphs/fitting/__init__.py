"""Maximum likelihood fits and the search among them.

A folder named `fit` would shadow the function `graphs.fit` once it was imported.
"""
