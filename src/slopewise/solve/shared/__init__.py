"""Least squares for many groups of rows at once, each alone or with parameters that they share."""
