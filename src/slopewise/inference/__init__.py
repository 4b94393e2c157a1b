"""What follows from a solution: errors, intervals, predictions and diagnostics."""
