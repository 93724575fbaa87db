"""Hard clustering by shortest code length, with the criterion kept apart from the search."""
