"""From a file to a table: `sources` gives rows, `layout` a grid, and `assemble` the table."""
