"""Fit lines and curves to measurements."""
