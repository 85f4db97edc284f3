"""Biomass from point clouds, LiDAR metrics and drone photographs, with PyTorch Lightning."""

__version__ = "0.1.0"
