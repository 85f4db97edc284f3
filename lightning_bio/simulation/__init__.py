"""Crops and forests of known biomass, and what a sensor would record of them."""

MARKER = "SIMULATED.txt"  # lies in every simulated dataset's folder
