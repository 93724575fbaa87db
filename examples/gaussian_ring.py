"""On a Gaussian ring every k is unstable, yet prediction keeps improving (Seldin and Tishby)."""

import numpy as np

from clusterjury import diagnostics as dx

rng = np.random.default_rng(0)
angles = rng.uniform(0, 2 * np.pi, 6000)
ring = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.05, (6000, 2))

print(" k  instability  bits saved on a new row  at least, with 95% confidence")
proven = []
for k in (2, 4, 8):
    instability, gain = dx.instability(ring, k, size=300).mean, dx.certify_mixture(ring, k).gain
    print(f"{k:2}  {instability:11.2f}  {gain.seen:23.2f}  {gain.bound:29.2f}")
    assert instability > 0.15
    proven.append(gain.bound)
assert 0 < proven[0] < proven[1] < proven[2]
