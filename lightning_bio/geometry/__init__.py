"""Shapes in space: float64, metres, z up."""
