"""Least squares for a Python function: what it is like, and the steps that it may hold."""
