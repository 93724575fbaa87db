"""Pure mathematics: code lengths, bounds and distances between partitions."""
