"""Files: a reader or a writer for each format, and writing them whole."""
