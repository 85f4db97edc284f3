"""NeFF's parts. All coordinates here are in a `Site`'s unit frame, with z up."""
