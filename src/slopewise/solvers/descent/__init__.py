"""Iterative descent: small update rules, one driver, and the landscapes that they descend."""
