"""Factorisations and kernels."""
