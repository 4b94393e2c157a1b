"""Logistic regression and softmax."""
