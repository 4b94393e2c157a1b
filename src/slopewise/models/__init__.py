"""Models: an expression of data and parameters, its derivatives, and its structure."""
