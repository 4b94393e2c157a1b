"""Python functions that can only be called: their traits, and their steps."""
