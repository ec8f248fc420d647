"""Sort the rows and columns of a table, from any file, into measurements and the rest."""
