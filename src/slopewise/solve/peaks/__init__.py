"""The search for a sum of peaks, which are placed one at a time."""
