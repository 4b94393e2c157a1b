"""From a problem to its minimum. Nothing here knows a file, a frame or a terminal."""
