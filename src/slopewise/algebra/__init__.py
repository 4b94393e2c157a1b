"""Factorisations and kernels, which know no model and no rows."""
