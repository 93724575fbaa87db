"""Mixtures of categories, ordered answers, counts and Gaussians, fitted softly or hard."""
