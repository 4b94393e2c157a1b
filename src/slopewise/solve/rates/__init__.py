"""The search for the parameters of differential equations."""
