"""Solvers: from a problem to its minimum. They know no file, frame or terminal."""
