"""Distances in units of a cloud's own covariance."""

import numpy as np

from clusterjury.runtime.arrays import Floats, squared_lengths


def whitening(covariance: Floats) -> Floats:
    """[feature, axis]: a map under which the covariance is the identity."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(variances, 1e-8 * variances[-1] + 1e-300))


def squared_radii(points: Floats) -> Floats:
    """Mahalanobis's distances of the points from their mean, squared."""
    centred = points - np.einsum("ij->j", points) / len(points)
    white = centred @ whitening(centred.T @ centred / len(points))
    return squared_lengths(white)
