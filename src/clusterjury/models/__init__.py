"""One package for each way to cluster."""
