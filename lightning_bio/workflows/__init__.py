"""Each command as a plain function. Import them from their modules: some need no torch."""
