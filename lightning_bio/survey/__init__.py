"""A survey of many tiles, worked on a region at a time."""
