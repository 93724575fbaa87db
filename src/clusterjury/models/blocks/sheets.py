"""Tell patches of a continuous sheet, such as a lattice or a graph of near neighbours, from blocks.

Any patch of a sheet looks like a block, and pays for its labels. But an edge between two blocks
joins two typical members, while one between patches joins two nodes at their common border.
"""

import math

import numpy as np

from clusterjury.criteria.labels import without_gaps
from clusterjury.data.graph import unpacked, with_values
from clusterjury.models.blocks.halves import halve, slow_patterns
from clusterjury.models.blocks.network import Blocks, Network, compacted
from clusterjury.models.cells import cell_totals
from clusterjury.runtime import lanes
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.jit import kernel
from clusterjury.runtime.lanes import WIDTH, load, splat

COARSE_STRIDE, FINE_STRIDE = 0.63, 0.75
"""In a sheet, modularity's communities stay under the first, and the finest under the second."""
PULL = 12
PARALLEL = 0.4
"""In a sheet, more of the edges between patches share their border with another edge."""
UNEVEN = 0.47
"""Past this unevenness of degrees, a graph has hubs or is a sparse random one."""
VALLEY = 0.55
"""A border is a valley if its weight is under this share of the regions' widths on both sides."""
MARGIN, MARGIN_IF_UNEVEN = 0.7, 1.7
"""How far the root of that weight must also fall short, in roots of the mean degree.

A border's weight comes in lumps, as each node near it brings many edges. Where degrees are uneven,
chance alone makes deeper valleys, and so the first valleys that a graph shows must pass both.
"""
CRUMBS = 0.05
VAST = 400
"""Through patches of more nodes, a few sweeps find only ragged cuts, which overstate widths."""


@kernel
def _stride(
    starts: Ints, neighbours: Ints, weights: Floats, labels: Ints, values: Floats, k: int
) -> float:
    """The share of the way between two clusters' centres that an edge between them covers."""
    centres, sizes = np.zeros((k, WIDTH), np.float32), np.zeros(k)
    for node in range(len(labels)):
        sizes[labels[node]] += 1
    for node in range(len(labels)):
        share = splat(1 / sizes[labels[node]])
        lanes.add_to(centres, (labels[node], 0), load(values, (node, 0)) * share)
    covered, whole = splat(0), splat(0)
    for node in range(len(labels)):
        here, centre = load(values, (node, 0)), load(centres, (labels[node], 0))
        for edge in range(starts[node], starts[node + 1]):
            way = load(centres, (labels[neighbours[edge]], 0)) - centre
            weighted = way * splat(weights[edge])
            covered = lanes.fma(weighted, load(values, (neighbours[edge], 0)) - here, covered)
            whole = lanes.fma(weighted, way, whole)
    return lanes.total(covered) / lanes.total(whole)


def unevenness(network: Network) -> float:
    """The root mean square of the log ratio of neighbours' degrees."""
    strengths, logs = network.strengths, np.log(network.strengths)
    squares = 2 * logs @ (strengths * logs - network.undirected @ logs)
    return math.sqrt(max(0.0, squares / strengths.sum()))


class Ruler:
    """Measures edges by the slow patterns of the whole graph."""

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        self._network, self._edges = network, unpacked(network.undirected)
        everyone, signs = np.zeros(network.n_nodes, np.int32), np.ones(WIDTH, np.float32)
        self._values = slow_patterns(self._edges, network.strengths, everyone, signs, rng)

    def has_short_edges(self, blocks: Blocks, limit: float = COARSE_STRIDE) -> bool:
        """Whether the clusters are communities, and the edges between them short."""
        if self._network.given_edges or blocks.inside <= blocks.between:
            return False
        return self.stride(blocks) < limit

    def stride(self, blocks: Blocks) -> float:
        return _stride(*self._edges, blocks.labels, self._values, blocks.k)

    def are_patches(self, blocks: Blocks) -> bool:
        """Whether fine clusters meet along borders of short edges, and not by stray ones."""
        links = self._network.undirected
        degree = min(links.nnz, self._network.strengths.sum()) / links.shape[0]
        # An edge between true blocks falls short only by its own pull, which many others drown.
        if not self.has_short_edges(blocks, max(FINE_STRIDE, 1 - PULL / degree)):
            return False
        borders = cell_totals(with_values(links, np.ones(links.nnz)), blocks.labels, blocks.labels)
        np.fill_diagonal(borders, 0)
        return bool(borders[borders > 1].sum() > PARALLEL * borders.sum())


def regions(network: Network, patches: Blocks, rng: np.random.Generator) -> Blocks | None:
    """The parts of a sheet that valleys divide. None if the graph is too uneven for a sheet."""
    if (spread := unevenness(network)) > UNEVEN:
        return None
    borders = cell_totals(network.undirected, patches.labels, patches.labels)
    widths = halve(network, patches, rng).widths
    if network.n_nodes > VAST * patches.k:
        widths = np.minimum(widths, (borders - np.diag(borders.diagonal())).max(axis=1))
    noise, sizes = np.sqrt(network.strengths.mean()), np.bincount(patches.labels)
    strict = MARGIN + MARGIN_IF_UNEVEN * spread
    homes = _join(borders.copy(), widths.copy(), sizes, strict * noise)
    if homes.max() > 1:
        homes = _join(borders, widths, sizes, MARGIN * noise)
    return network.fit(compacted(homes[patches.labels]), "valleys")


def _join(borders: Floats, widths: Floats, sizes: Ints, margin: float) -> Ints:
    """Each patch's region: the most densely linked join first, across any border but a valley."""
    volumes, homes = borders.sum(axis=1) + 1e-30, np.arange(len(sizes))
    np.fill_diagonal(borders, 0)

    def density(region: int | Ints) -> Floats:
        border, width = borders[region], np.minimum(widths, widths[region, None])
        is_valley = (border < VALLEY * width) & (np.sqrt(border) < np.sqrt(width) - margin)
        return border / volumes / volumes[region, None] * ~is_valley

    densities = density(homes)
    highest = densities.max(axis=1)
    while highest[kept := int(highest.argmax())] > 0:
        gone = int(densities[kept].argmax())
        if densities[kept, gone] < highest[kept]:  # Its best partner has joined another.
            highest[kept] = densities[kept, gone]
            continue
        widths[kept] = max(widths[kept], widths[gone], borders[kept, gone])
        volumes[kept] += volumes[gone]
        borders[kept] = borders[:, kept] = borders[kept] + borders[gone]
        borders[gone] = borders[:, gone] = borders[kept, kept] = 0
        densities[kept] = densities[:, kept] = density(kept)
        densities[gone] = densities[:, gone] = 0
        homes[homes == gone], highest[kept] = kept, densities[kept].max()
    # A thin sheet frays into small islands by chance.
    shares = np.bincount(homes, sizes, len(homes)) / sizes.sum()
    is_crumb = (np.sqrt(widths) <= 2 * margin) & (shares < CRUMBS)
    if shares[is_crumb].sum() < 4 * CRUMBS:
        homes[is_crumb[homes]] = shares.argmax()
    return without_gaps(homes)
