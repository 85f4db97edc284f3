"""A run's directory, and the results that it holds."""
