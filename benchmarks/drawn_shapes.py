"""Clusters of known shape, drawn afresh. Each generator returns points and labels from 1."""

import numpy as np


def _join(parts):
    labels = np.concatenate([np.full(len(part), index + 1) for index, part in enumerate(parts)])
    return np.vstack(parts), labels


def _arc(rng, rows, radius, noise, start=0.0, turn=1.0):
    angles = 2 * np.pi * (start + turn * rng.random(rows))
    curve = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return curve + rng.normal(0, noise, (rows, 2))


def _spaced(rng, count, columns, distance):
    """Centres at least `distance` apart, packed about as closely as chance allows."""
    centres, reach = [np.zeros(columns)], distance / np.sqrt(columns) / 2
    while len(centres) < count:
        centre = rng.uniform(-reach, reach, columns)
        reach *= 1.002
        if np.linalg.norm(centres - centre, axis=1).min() > distance:
            centres.append(centre)
    return np.array(centres)


def moons(rng, rows):
    noise, upper = rng.uniform(0.04, 0.11), int(rows * rng.uniform(0.25, 0.5))
    lower = _arc(rng, rows - upper, 1, noise, 0.5, 0.5) + np.array([1, 0.5])
    return _join([_arc(rng, upper, 1, noise, 0, 0.5), lower])


def rings(rng, rows):
    count, noise = rng.integers(2, 4), rng.uniform(0.03, 0.12)
    return _join([_arc(rng, rows // count, 1 + ring, noise) for ring in range(count)])


def spirals(rng, rows):
    arms, parts = rng.integers(2, 4), []
    for arm in range(arms):
        turns = rng.uniform(0.3, 1.4, rows // arms)
        angles = 2 * np.pi * (turns + arm / arms)
        curve = turns[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        parts.append(curve + rng.normal(0, 0.02, curve.shape))
    return _join(parts)


def face(rng, rows):
    eyes = [rng.normal([side, 0.35], 0.05, (rows // 8, 2)) for side in (-0.35, 0.35)]
    return _join(
        [*eyes, _arc(rng, rows // 4, 0.55, 0.03, 0.58, 0.34), _arc(rng, rows // 2, 1, 0.02)]
    )


def bars(rng, rows):
    count, gap, length = rng.integers(2, 5), rng.uniform(0.5, 1), rng.uniform(2, 8)
    bar = np.array([length, 1])
    starts = [[0, index * (1 + gap)] for index in range(count)]
    return _join([start + bar * rng.random((rows // count, 2)) for start in starts])


def littered(rng, rows):
    """Another of these shapes under uniform noise, which is labelled 0."""
    points, labels = (moons, rings, face, bars)[rng.integers(4)](rng, 2 * rows)
    noise = rng.uniform(points.min(axis=0), points.max(axis=0), (rows // 6, 2))
    return np.vstack([points, noise]), np.r_[labels, np.zeros(len(noise), int)]


def lopsided(rng, rows):
    """Skewed, heavy-tailed and box-shaped clusters of unequal size."""
    count, columns = rng.integers(2, 7), rng.choice([2, 3, 5, 10])
    forms = (
        lambda shape: rng.gamma(2, 0.7, shape) - 1.4,
        lambda shape: 0.8 * rng.standard_t(4, shape),
        lambda shape: rng.uniform(-1.7, 1.7, shape),
    )
    sizes = 20 + rng.multinomial(rows, rng.dirichlet(np.full(count, 4)))
    centres = _spaced(rng, count, columns, rng.uniform(5.5, 8))
    pairs = zip(centres, sizes, strict=True)
    return _join([centre + forms[rng.integers(3)]((size, columns)) for centre, size in pairs])


def gaussians(rng, rows):
    """A mixture of varied size, overlap and covariance."""
    count, columns = rng.integers(2, 9), rng.choice([1, 2, 2, 3, 5, 10, 20])
    sizes = 15 + rng.multinomial(rows, rng.dirichlet(np.full(count, 3)))
    centres = _spaced(rng, count, columns, rng.uniform(3, 7))

    def root():
        rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
        return rng.uniform(0.5, 1.4, (columns, 1)) * rotation

    common = root()
    spread = (
        lambda: np.eye(columns) * rng.uniform(0.6, 1.3),
        lambda: np.diag(rng.uniform(0.5, 1.4, columns)),
        lambda: common,
        root,
    )[rng.integers(4)]
    pairs = zip(centres, sizes, strict=True)
    return _join([centre + rng.normal(size=(size, columns)) @ spread() for centre, size in pairs])


SHAPES = (moons, rings, spirals, face, bars, littered, lopsided)


def draws(kinds=SHAPES, each=6, seed=0):
    """Yield (kind's name, points, labels)."""
    for kind in kinds:
        for index in range(each):
            rng = np.random.default_rng([seed, (*SHAPES, gaussians).index(kind), index])
            yield kind.__name__, *kind(rng, (300, 800, 2500)[index % 3])
