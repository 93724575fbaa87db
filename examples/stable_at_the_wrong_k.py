"""A little asymmetry makes any k stable once the sample is large (Ben-David, Pal and Simon).

So stability never chooses k here. The verdict rests on gaps and code length.
"""

import numpy as np

import clusterjury as cj
from clusterjury import diagnostics as dx

rng = np.random.default_rng(0)
line = rng.choice([-10.0, 0.0, 10.5], 40_000) + rng.normal(size=40_000)

curve = dx.instability_curve(line, 2, sizes=[50, 500, 20_000])
print("Three groups cut in two:\n  rows  instability  times the root of the rows")
for row in zip(curve.sizes, curve.instability, curve.rescaled, strict=True):
    print("{:6}  {:11.3f}  {:26.2f}".format(*row))
assert curve.instability[0] > 0.1 and curve.instability[-1] < 0.01

result = cj.cluster(line)
print(f"The verdict is {result.verdict}, with k = {result.k}.")
assert result.k == 3

# One slightly oval cloud is always cut in the same place, and is still one cloud.
oval = rng.normal(size=(40_000, 2)) * [1.2, 1]
steady, verdict = dx.instability(oval, 2, rounds=5).mean, cj.cluster(oval).verdict
print(f"An oval cloud cut in two has instability {steady:.3f}, and the verdict is {verdict}.")
assert steady < 0.05 and verdict == "none"
