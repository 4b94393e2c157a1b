"""Differential equations: how they are typed, integrated and placed in an expression."""
