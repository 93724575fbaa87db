"""The search for tables with categories or ordered answers: mixtures, and merges of them."""
