"""Cluster the nodes of a graph with a degree-corrected block model."""
