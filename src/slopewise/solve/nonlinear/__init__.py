"""Models that are not linear in their parameters: which minimum is the answer, and the last check on it."""
