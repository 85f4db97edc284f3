"""Field plots: their ids, measurements, covariates, groups and splits."""
