"""Stability tells a method that suits the data from one that does not (Ben-David)."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans

from clusterjury import diagnostics as dx

rng = np.random.default_rng(0)
angles, radii = rng.uniform(0, 2 * np.pi, 2000), np.repeat([1, 3], 1000)
circles = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

linked = dx.instability(circles, AgglomerativeClustering(2, linkage="single"), size=300).mean
centred = dx.instability(circles, KMeans(2), size=300).mean
print(f"Two samples disagree on {linked:.0%} of the rows under single linkage,")
print(f"and on {centred:.0%} under k-means.")
assert linked == 0 and centred > 0.15
