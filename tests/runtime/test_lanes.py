import numpy as np

from clusterjury.runtime import lanes
from clusterjury.runtime.jit import kernel


@kernel
def apply_all(a, b, out):
    x, y = lanes.load(a, 0), lanes.load(b, 0)
    lanes.store(out, (0, 0), (x + y) * x / y - lanes.splat(2))
    lanes.store(out, (1, 0), lanes.exp(x))
    lanes.store(out, (2, 0), lanes.log(y))
    lanes.store(out, (3, 0), lanes.fma(x, y, lanes.sqrt(y)))
    lanes.add_to(out, (4, 0), lanes.maximum(x, y) - lanes.minimum(x, y))
    lanes.store(out, (5, 0), lanes.rough_log(y))
    return lanes.total(y), lanes.largest(x), lanes.smallest(x), lanes.less_bits(x, y)


def test_lanes_agree_with_numpy():
    rng = np.random.default_rng(0)
    for _ in range(50):
        a = rng.uniform(-20, 20, 16).astype(np.float32)
        b = np.exp(rng.uniform(-20, 20, 16)).astype(np.float32)
        out = lanes.aligned_zeros(6, 16)
        scalars = apply_all(a, b, out)
        expected = [(a + b) * a / b - 2, np.exp(a), np.log(b), a * b + np.sqrt(b), abs(a - b)]
        np.testing.assert_allclose(out[:5], expected, rtol=1e-5)
        np.testing.assert_allclose(out[5], np.log(b), atol=0.006)
        bits = sum(1 << lane for lane in np.flatnonzero(a < b))
        np.testing.assert_allclose(scalars, [b.sum(), a.max(), a.min(), bits], 1e-6)
