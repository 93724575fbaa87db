"""The same cubes cluster by colour for one purpose and by shape for another (Seldin and Tishby)."""

import numpy as np
import polars as pl

import clusterjury as cj

rng = np.random.default_rng(0)
colour, shape = rng.integers(3, size=900), rng.integers(2, size=900)
cubes = pl.DataFrame(np.eye(3)[colour] + rng.normal(0, 0.1, (900, 3)), ["red", "green", "blue"])
cubes = cubes.with_columns(
    height=3 + 4 * shape + rng.normal(0, 0.4, 900),
    warmth=20 + 5 * colour + rng.normal(size=900),
    fits=np.where((shape == 0) ^ (rng.random(900) < 0.05), "yes", "no"),
)

for target, truth in (("warmth", colour), ("fits", shape)):
    result = cj.cluster(cubes, columns=["red", "green", "blue", "height"], target=target)
    print(result.reason, result.guarantee, sep="\n", end="\n\n")
    assert len(set(zip(result.labels, truth, strict=True))) == result.k == len(set(truth))
    assert result.bound < result.guarantee.baseline
