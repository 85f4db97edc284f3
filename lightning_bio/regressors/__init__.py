"""Regressors on NumPy arrays. Each has `fit`, and predicts when called."""
