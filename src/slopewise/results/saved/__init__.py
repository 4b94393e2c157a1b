"""Results as plain values that load again."""
