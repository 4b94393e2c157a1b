"""Read the residuals for uneven, serial or overdispersed scatter, and correct the errors for it."""
