"""How close the main kernels come to the machine's limits, on one thread."""

import numpy as np
from scipy import sparse

from benchmarks.common import print_row, timed
from benchmarks.kmeans import machine_limits
from clusterjury.data.table import Table
from clusterjury.models.bottleneck.moves import Partition
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.grid import layers
from clusterjury.models.grid.kernels import tally
from clusterjury.models.mixture.design import design_of
from clusterjury.models.mixture.em import BLOCK, Form, Scorer, fit_within
from clusterjury.models.mixture.encoding import plain_encoding
from clusterjury.runtime.lanes import WIDTH, aligned_zeros

RATINGS, USERS, ITEMS = 1_000_000, 10_000, 3_000


def e_steps(rng, d=20, k=16):
    """Scoring and summing each take one multiply-add for each mean and second moment."""
    table = Table.of_numbers(rng.normal(size=(BLOCK, d)))
    design = design_of(table, plain_encoding(table))
    for covariance, moments in (("full", d * (d + 1) // 2), ("diagonal", d)):
        form = Form.free(design.layout, covariance)
        fit = fit_within(design, form, rng.integers(k, size=BLOCK))
        scorer = Scorer.under(design, form, fit.estimates)
        name = f"E-step, {covariance}, {BLOCK:,} x {d}, k = {k}"
        yield name, scorer.statistics, BLOCK * k * 2 * (d + moments), design.numbers.nbytes


def sweep(rng, k=32):
    """Each cell and cluster takes two multiply-adds, and three more inside the logarithm."""
    matrix = sparse.random_array((20_000, 10_000), density=0.01, format="csr", rng=rng)
    partition = Partition(SparseRows.of(matrix), rng.integers(k, size=20_000).astype(np.int32), k)
    partition.settle(rng)
    name = f"Bottleneck sweep, {matrix.nnz:,} cells, k = {k}"
    yield name, lambda: partition.sweep(rng), matrix.nnz * k * 5, matrix.nnz * (8 + 4 * k)


def ratings(rng):
    users = np.sort(rng.integers(USERS, size=RATINGS, dtype=np.int32))
    items = rng.integers(ITEMS, size=RATINGS, dtype=np.int32)
    levels, values = rng.integers(5, size=RATINGS, dtype=np.int32), np.ones(RATINGS, np.float32)
    narrow, wide = aligned_zeros(ITEMS, WIDTH), aligned_zeros(ITEMS, 2 * WIDTH)
    tallies = aligned_zeros(USERS, 5 * WIDTH)
    codes, bounds, shape = np.array([users, items]), np.array([0, 0, ITEMS]), np.array([WIDTH] * 2)
    sums, offsets = aligned_zeros(USERS, 4 * WIDTH), np.zeros(ITEMS, np.float32)
    yield (
        f"Ratings, tally of {RATINGS:,}, k = {WIDTH}",
        lambda: tally(codes, levels, narrow, bounds, shape, 0, tallies),
        RATINGS * WIDTH,
        RATINGS * (12 + 4 * WIDTH),
    )
    yield (
        f"Ratings, moments of {RATINGS:,}, k = {2 * WIDTH}",
        lambda: layers.moments(users, items, values, offsets, wide, sums),
        RATINGS * 4 * WIDTH,
        RATINGS * (16 + 8 * WIDTH),
    )


def kernels():
    arithmetic, bandwidth = machine_limits()
    print_row("Kernel", "ms a pass", "Share of the arithmetic limit", "GB fetched a second")
    rng = np.random.default_rng(0)
    for name, work, operations, fetched in (*e_steps(rng), *sweep(rng), *ratings(rng)):
        seconds, _ = timed(work, 10)
        share = f"{operations / seconds / arithmetic:.0%}"
        print_row(name, f"{1e3 * seconds:.1f}", share, f"{fetched / seconds / 1e9:.1f}")
    print_row(
        "The machine", "", f"{arithmetic / 1e9:.0f} billion a second", f"{bandwidth / 1e9:.0f}"
    )
