"""The verbs: each joins data, a model and a solver into a result."""
