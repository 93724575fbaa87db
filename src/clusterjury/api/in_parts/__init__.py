"""Cluster and label data that is larger than memory."""
