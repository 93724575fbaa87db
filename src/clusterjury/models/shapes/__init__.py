"""Clusters of any shape: coordinates, neighbour graphs, linkage, and prototypes that predict."""
