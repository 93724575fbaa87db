"""Cluster the rows of a count table so as to keep information about its columns."""
