"""Argument parsing. The work is done in `lightning_bio.workflows`."""
