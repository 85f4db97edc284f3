"""Means of areas, with their errors, from predictions and field plots."""
