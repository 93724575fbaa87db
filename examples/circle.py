"""A uniform circle cut in two is unstable, and so is a wrong k on symmetric blobs (Ben-David)."""

import numpy as np

from clusterjury import diagnostics as dx

rng = np.random.default_rng(0)
angles = rng.uniform(0, 2 * np.pi, 2000)
circle = np.column_stack([np.cos(angles), np.sin(angles)])
corners = np.array([(-6, -6), (-6, 6), (6, -6), (6, 6)])
blobs = np.repeat(corners, 500, axis=0) + rng.normal(size=(2000, 2))

on_circle = dx.instability(circle, 2, size=200).mean
print(f"A circle cut in two: two samples disagree on {on_circle:.0%} of the rows.")
assert on_circle > 0.15

on_blobs = {k: dx.instability(blobs, k, size=200).mean for k in (2, 3, 4, 5)}
for k, instability in on_blobs.items():
    print(f"Four blobs cut in {k}: {instability:.0%}")
assert on_blobs.pop(4) == 0 and min(on_blobs.values()) > 0.05
