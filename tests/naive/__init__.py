"""Slow, obvious versions of the kernels, one module for each subject."""
