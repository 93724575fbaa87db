"""Co-clustering: predict the cells of a table from a grid of row and column clusters."""
