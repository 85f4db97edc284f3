"""Around a Lightning Trainer: its defaults, ranks, loggers and callbacks."""
