"""Immutable outcomes, cluster profiles and the model file."""
