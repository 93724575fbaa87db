"""Read inputs and type their columns."""
