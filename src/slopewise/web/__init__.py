"""The page that `slopewise app` serves. It turns requests into calls of the verbs, and holds no mathematics."""
