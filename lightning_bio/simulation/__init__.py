"""Crops and forests of known biomass, and what a sensor would record of them."""
