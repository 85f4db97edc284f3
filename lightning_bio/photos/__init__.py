"""Drone photographs as a scene in metres."""
