"""What surrounds a Trainer: the run directory, loggers, callbacks and results."""
