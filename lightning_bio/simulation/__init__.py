"""Crop plots of known biomass, and what a sensor would record of them."""
