"""Turn prose into counts of words."""
