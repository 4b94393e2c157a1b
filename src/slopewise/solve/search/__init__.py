"""Finding starts."""
