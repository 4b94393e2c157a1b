"""Corners and jumps, whose positions are found by a scan."""
