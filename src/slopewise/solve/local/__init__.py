"""Going downhill from a start."""
