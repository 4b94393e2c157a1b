"""Ridge and lasso, from the Gram matrix of each cross-validation fold."""
