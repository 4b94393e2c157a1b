"""Find the table in a grid of cells, and learn how its columns are written."""
