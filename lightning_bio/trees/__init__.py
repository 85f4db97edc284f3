"""Tree lists, summed to values per hectare for each plot."""
