"""Results: immutable estimates, with their intervals, notes and descriptions."""
