"""Tables of plots: their ids, measurements, groups and predictors, and the checks on them."""
