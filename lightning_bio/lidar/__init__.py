"""What clouds say about vegetation: metrics, rasters and checks."""
