"""Latent points in k groups, or in one. Each family gives (points, labels), with -1 for noise."""

import numpy as np


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def whole(rng, low, high):
    """Log-uniform, with both ends."""
    return min(int(log_uniform(rng, low, high + 1)), high)


def rotation(rng, d):
    return np.linalg.qr(rng.normal(size=(d, d)))[0]


def draw_labels(rng, n, k):
    """Equal groups, as in designed studies, or uneven ones, as in the wild."""
    form = rng.random()
    if form < 0.35:
        return rng.permutation(n) % k
    shares = rng.dirichlet(np.full(k, 6.0 if form < 0.7 else 1.5))
    if form > 0.9:
        shares = 1 / np.arange(1, k + 1) ** rng.uniform(0.7, 1.5)
    least = min(6, n // k)
    rest = rng.choice(k, n - least * k, p=shares / shares.sum())
    return rng.permutation(np.r_[np.arange(least * k) % k, rest])


def unimodal(rng, n, d, plain=0.5):
    """Noise of about unit variance: Gaussian, heavy-tailed, skewed or flat."""
    noise, form = rng.normal(size=(n, d)), rng.integers(6)
    if rng.random() < plain:
        return noise
    if form == 0:
        freedom = rng.uniform(2.5, 10)
        return noise * np.sqrt((freedom - 1) / rng.chisquare(freedom, (n, 1)))
    if form == 1:
        return rng.laplace(size=(n, d)) / 2**0.5
    if form == 2:
        shape = log_uniform(rng, 0.8, 8)
        return (rng.gamma(shape, size=(n, d)) - shape) / shape**0.5
    if form == 3:
        return rng.uniform(-1, 1, (n, d)) * 3**0.5
    if form == 4:
        radii = rng.random((n, 1)) ** (1 / d) * (d + 2) ** 0.5
        return noise * radii / np.linalg.norm(noise, axis=1, keepdims=True)
    bend = rng.uniform(0.2, 0.8)
    return np.expm1(bend * noise) / bend


def _nearest_gap(centres):
    """The typical distance from a centre to the nearest other."""
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag(np.full(len(centres), 1e9))
    return np.median(gaps.min(axis=1)) + 1e-9


def _spread_out(rng, k, d):
    """Centres that avoid each other, to a random degree."""
    centres, tries = [rng.random(d)], rng.choice([1, 3, 10, 30])
    while len(centres) < k:
        options = rng.random((tries, d))
        gaps = np.linalg.norm(options[:, None] - np.array(centres), axis=2).min(axis=1)
        centres.append(options[gaps.argmax()])
    return np.array(centres)


def _related_centres(rng, k, d):
    """Centres in families, as species are."""
    centres, weight = rng.normal(size=(k, d)), rng.choice([0, 0.5, 1, 1.5])
    for count in {max(2, round(k**power)) for power in (0.35, 0.7)} if k > 2 else ():
        centres += weight * rng.random() * rng.normal(size=(count, d))[rng.integers(count, size=k)]
    return centres


def blobs(rng, n, k):
    """Convex groups: round, alike in shape, or each with a shape of its own."""
    d = rng.choice([1, 2, whole(rng, 2, 8), whole(rng, 3, 60)], p=[0.08, 0.2, 0.3, 0.42])
    labels, form = draw_labels(rng, n, k), rng.integers(4)
    centres = _spread_out(rng, k, d) if d <= 3 or rng.random() < 0.2 else rng.normal(size=(k, d))
    if d == 2 and k > 3 and rng.random() < 0.25:
        centres = np.c_[np.divmod(np.arange(k), round(k**0.5))] + rng.normal(0, 0.03, (k, 2))
    centres = centres * log_uniform(rng, 2.6, 10) / _nearest_gap(centres) if k > 1 else 0 * centres
    points, stretch, unevenness = unimodal(rng, n, d, 0.65), rng.random(), rng.choice([0, 0.2, 0.5])
    for group in range(k):
        own = labels == group
        points[own] *= np.exp(unevenness * rng.normal())
        if form >= 2:
            points[own] *= np.exp(0.6 * stretch * rng.normal(size=d) - 0.2 * stretch)
        if form == 3:
            points[own] = points[own] @ rotation(rng, d)
    points += centres[labels]
    if form == 1 or (k == 1 and rng.random() < 0.5):
        points = points @ rotation(rng, d) * np.exp(stretch * rng.normal(size=d)) @ rotation(rng, d)
    return points, labels


def _bent(rng, latent, d, bend):
    """Latent points on a smooth surface in d axes."""
    q = latent.shape[1]
    flat = latent @ rng.normal(size=(q, d)) / q**0.5
    hidden = np.tanh(latent @ rng.normal(size=(q, 24)) * 0.7 / q**0.5 + rng.normal(size=24))
    curved = hidden @ rng.normal(size=(24, d))
    return flat + bend * (curved - curved.mean(axis=0)) / (curved.std() + 1e-9)


def _measured_again(rng, points, labels):
    """Rows come in clumps within their class: one subject, batch or template, seen many times."""
    n, k = len(labels), labels.max() + 1
    count = max(n // (k * whole(rng, 3, 40)), 2)
    shares = rng.dirichlet(np.full(count, rng.choice([0.5, 1, 20])))
    clumps = np.unique(labels * n + rng.choice(count, n, p=shares), return_inverse=True)[1]
    anchors = np.zeros(clumps.max() + 1, int)
    anchors[clumps] = np.arange(n)
    looseness = (log_uniform(rng, 0.1, 0.7) * rng.lognormal(0, 0.4, len(anchors))).clip(0, 1)
    looseness = np.where(rng.random(n) < rng.choice([0, 0.3]), 1, looseness[clumps])[:, None]
    return points[anchors[clumps]] * (1 - looseness**2) ** 0.5 + looseness * points


def measurements(rng, n, k):
    """Classes as instruments see them: a few causes behind many correlated columns.

    Classes come in families, vary in ways of their own, have subclasses, and share factors such
    as overall size. The map to the columns is bent.
    """
    q = whole(rng, 2 + (k > 8) + 2 * (k > 30), 40 if k > 4 else 20)
    labels, fading = draw_labels(rng, n, k), np.arange(1, q + 1) ** -rng.uniform(0.2, 1.1)
    centres = _related_centres(rng, k, q) * fading
    points = unimodal(rng, n, q) * fading ** rng.uniform(0, 1)
    points /= np.sqrt(np.mean(points[:, :3] ** 2))
    own_ways, subclasses = rng.choice([0, 1, 1]) * rng.uniform(0.5, 3), rng.random() < 0.35 < k - 1
    unevenness, parting = rng.uniform(0, 0.45), rng.uniform(0.5, 2.2)
    for group in range(k):
        size = np.count_nonzero(own := labels == group)
        if own_ways:
            ways = _bent(rng, unimodal(rng, size, rng.integers(1, 4)), q, rng.random()) * fading
            points[own] = (points[own] + own_ways * ways) / (1 + own_ways**2 / 2) ** 0.5
        if subclasses:
            count = rng.integers(1, 6)
            styles = rng.normal(size=(count, q)) * fading / np.linalg.norm(fading)
            points[own] += parting * styles[rng.integers(count, size=size)]
        points[own] *= np.exp(unevenness * rng.normal())
    if 1 < k < 25 and rng.random() < (0.35 if k < 9 else 0.12):
        points = _measured_again(rng, points, labels)
    if k > 1:
        gap = log_uniform(rng, 1.4, 6.5) * (1.3 if k < 4 or k > 25 else 1)
        points += (centres * gap / _nearest_gap(centres))[labels]
    d = whole(rng, max(q, 3), min(14 * q, 300))
    points = (points - points.mean(axis=0)) / points.std()
    mixing = rng.normal(size=(q, d))
    if rng.random() < 0.3:  # Each column follows few causes.
        mixing *= (rng.random((q, d)) < 1.5 / q) + 0.15
    columns = points @ mixing
    columns /= columns.std(axis=0) ** rng.random() + 1e-9
    columns = columns / columns.std() + rng.choice([0, 0.3, 0.7]) * _bent(rng, points, d, 2) / 2
    if rng.random() < 0.4:
        shared = unimodal(rng, n, 1) + rng.random() * rng.normal(size=(k, 1))[labels] * (k > 1)
        columns += log_uniform(rng, 0.3, 3) * shared * rng.normal(1, 0.3, d)
    noise = log_uniform(rng, 0.01, 0.8) * np.exp(rng.uniform(0, 0.8) * rng.normal(size=d))
    columns += noise * unimodal(rng, n, d, 0.7)
    if d <= 30 and rng.random() < 0.2:  # Descriptors that are all worked out from a few sizes.
        sizes = columns[:, : rng.integers(2, 5)]
        logs = 0.2 * sizes / sizes.std(axis=0)
        powers = rng.integers(-1, 3, (sizes.shape[1], d)) + rng.normal(0, 0.2, (sizes.shape[1], d))
        columns = np.exp(logs @ powers + log_uniform(rng, 0.003, 0.1) * rng.normal(size=(n, d)))
    return columns, labels


def faint_columns(rng, n, k):
    """Many columns that each tell a little, or a few telling ones among many, as in assays."""
    d, labels = whole(rng, 10, min(600, 300_000 // n)), draw_labels(rng, n, k)
    telling = (rng.random((rng.choice([1, k]), d)) < log_uniform(rng, 0.05, 1)) | (np.arange(d) < 3)
    centres = _related_centres(rng, k, d) * telling
    gap = log_uniform(rng, 3, 9) * max(1, (d * k / n) ** 0.25)
    points = unimodal(rng, n, d) + (centres * gap / _nearest_gap(centres))[labels] * (k > 1)
    for _ in range(rng.choice([0, 1, 3, 8])):
        loadings = rng.normal(rng.random(), 1, d) * (rng.random(d) < rng.uniform(0.1, 1))
        points += unimodal(rng, n, 1) * loadings * rng.uniform(0.1, 0.7)
    return points, labels


def traits(rng, n, k):
    """Answers that follow a few continuous traits, in groups that differ in profile."""
    d, labels = (
        whole(rng, 2 if k == 1 else 4, 40 if rng.random() < 0.8 else 200),
        draw_labels(rng, n, k),
    )
    count = min(rng.choice([1, 1, 2, 3, 5]), d // 2)
    loadings = rng.uniform(0.4, 1.7, (count, d)) * rng.choice([1, 1, -1], d)
    if rng.random() < 0.6:
        loadings *= np.arange(d) % count == np.arange(count)[:, None]
    factors = unimodal(rng, n, count, 0.3) + rng.uniform(0, 0.7) * rng.normal(size=(n, 1))
    share = rng.uniform(0, 0.9) if k > 1 else 1
    if 1 < k < 5 and rng.random() < 0.4:  # Camps along the traits themselves, as parties are.
        camps = _spread_out(rng, k, count)
        factors = (
            factors / factors.std() + (camps * rng.uniform(2.8, 6) / _nearest_gap(camps))[labels]
        )
        return factors / factors.std(axis=0) @ loadings * 1.3 + rng.normal(size=(n, d)), labels
    points, centres = (
        share * factors @ loadings + rng.normal(size=(n, d)),
        _related_centres(rng, k, d),
    )
    if k > 1:
        points += (centres * log_uniform(rng, 2.5, 8) / _nearest_gap(centres))[labels]
    return points, labels


def embeddings(rng, n, k):
    """Vectors of unit length from a learned model: many axes, and topics within topics."""
    q, labels = whole(rng, 16, 128), draw_labels(rng, n, k)
    fading = (np.arange(q) + rng.uniform(1, 6)) ** -rng.uniform(0.3, 0.8)
    centres = _related_centres(rng, k, q) * fading
    points = rng.normal(size=(n, q)) * fading ** rng.uniform(0.3, 1)
    points /= np.sqrt(np.mean(points**2) * q)
    for group in range(k):
        size, count = np.count_nonzero(own := labels == group), rng.integers(1, 9)
        ways = rng.normal(size=(count, q)) * fading / np.linalg.norm(fading)
        causes = unimodal(rng, size, count, 0.3) / count**0.5
        if k > 1 and rng.random() < 0.5:
            causes += np.eye(count)[rng.integers(count, size=size)]
        points[own] = (points[own] + rng.uniform(0.2, 0.9) * causes @ ways) * rng.lognormal(0, 0.2)
    if k > 1:
        strengths = rng.beta(5, 5 * rng.uniform(0.02, 0.5), (n, 1))
        members = np.where(rng.random(n) < rng.uniform(0, 0.1), rng.permutation(labels), labels)
        points += (
            strengths * (centres * log_uniform(rng, 0.6, 2.2) / _nearest_gap(centres))[members]
        )
    d = whole(rng, q, 256)
    points = (points + rng.random() * points.std() * rng.normal(size=q)) @ rotation(rng, d)[:q]
    points += points.std() * rng.uniform(0.1, 0.7) * rng.normal(size=(n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True), labels


def sheets(rng, n, k):
    """Smooth curves and surfaces in a few more axes than they have."""
    q = rng.choice([1, 2, 2, 3])
    d, labels, form = q + whole(rng, 1, 12), draw_labels(rng, n, k), rng.integers(3)
    points = np.empty((n, d))
    for group in range(k):
        size = np.count_nonzero(own := labels == group)
        latent = rng.uniform(-1.7, 1.7, (size, q)) if rng.random() < 0.6 else unimodal(rng, size, q)
        if form == 0:
            pairs = rng.integers(q, size=(2, d - q))
            surface = np.c_[latent, latent[:, pairs[0]] * latent[:, pairs[1]] * rng.uniform(0.3, 1)]
        elif form == 1:
            waves = latent @ rng.normal(size=(q, d - q)) * rng.uniform(0.4, 1.2)
            surface = np.c_[latent, np.sin(waves + 6 * rng.random(d - q))]
        else:
            surface = _bent(rng, latent, d, rng.uniform(0.5, 3))
        surface = surface / surface.std() @ (rotation(rng, d) if rng.random() < 0.6 else np.eye(d))
        points[own] = surface + rng.normal(size=d) * log_uniform(rng, 1, 3) * (k > 1)
    return points + log_uniform(rng, 0.01, 0.3) * rng.normal(size=(n, d)), labels


def one_sheet(rng, n, k):
    """Groups that shade into each other in a few sizes, from which all columns are worked out."""
    q, labels = rng.integers(2, 5), draw_labels(rng, n, k)
    centres, d = _spread_out(rng, k, rng.integers(1, q + 1)), q + whole(rng, 2, 26)
    spreads = np.exp(rng.uniform(0, 0.3) * rng.normal(size=(k, q)))
    sizes = unimodal(rng, n, q, 0.7) * spreads[labels]
    sizes[:, : centres.shape[1]] += (centres * rng.uniform(2.7, 4.5) / _nearest_gap(centres))[
        labels
    ]
    sizes = (sizes - sizes.mean(axis=0)) * np.exp(0.4 * rng.normal(size=q))
    columns = _bent(rng, sizes / sizes.std(), d, rng.uniform(0, 1))
    noise = log_uniform(rng, 0.005, 0.3) * np.exp(rng.normal(size=d))
    return columns + noise * rng.normal(size=(n, d)), labels


def textbook(rng, n, k):
    """Plain Gaussians: a small one beside a large one, or equal ones with a shallow dip."""
    d, is_uneven = whole(rng, 1, 20), rng.random() < 0.55
    shares = np.r_[1, np.full(k - 1, max(log_uniform(rng, 0.03, 0.2), 15 / n) if is_uneven else 1)]
    labels, centres = rng.choice(k, n, p=shares / shares.sum()), _spread_out(rng, k, d)
    gap = rng.uniform(3.7, 6) if is_uneven else rng.uniform(2.8, 3.8)
    return rng.normal(size=(n, d)) + (centres * gap / _nearest_gap(centres))[labels], labels


def _figure(rng, n, kind):
    """One figure within about a unit of the origin, and its area."""
    along, width = rng.random(n), log_uniform(rng, 0.004, 0.13)
    if kind == "blob":
        shape = rng.uniform(0.3, 1) ** np.array([0, rng.integers(2)])
        return rng.normal(size=(n, 2)) * 0.36 * shape, 2 * shape.prod()
    if kind in ("disc", "box", "wedge"):
        shape = np.array([1, rng.choice([1, rng.uniform(0.15, 1)])])
        angles, corner = 2 * np.pi * rng.random(n), rng.uniform(-0.8, 0.8, (n, 2))
        disc = np.c_[np.cos(angles), np.sin(angles)] * np.sqrt(along)[:, None]
        wedge = np.sort(corner, axis=1)
        return {"disc": disc, "box": corner, "wedge": wedge}[kind] * shape, 2.5 * shape.prod()
    if rng.random() < 0.2:
        along = (np.arange(n) + rng.random(n) * rng.random()) / n
    if kind in ("arc", "ring"):
        turn = 2 * np.pi if kind == "ring" else rng.uniform(1.5, 5.2)
        line, length = np.c_[np.cos(turn * along), np.sin(turn * along)], turn
    else:
        height = rng.uniform(0.15, 0.6) * (kind == "wave")
        wave = height * np.sin(rng.uniform(3, 12) * along + 6 * rng.random())
        line, length = np.c_[2 * along - 1, wave], 2 + 3 * height
    noise = rng.normal(size=(n, 2)) if rng.random() < 0.5 else rng.uniform(-1.8, 1.8, (n, 2))
    return line + width * noise, 4 * width * length


FIGURES = ("blob", "blob", "disc", "box", "wedge", "arc", "ring", "wave", "line")


def _scattered_figures(rng, n, k):
    """Each is dropped where it comes near the others without touching, if need be inside one."""
    from scipy.spatial import KDTree

    kinds = rng.choice(FIGURES, rng.integers(1, 5))
    scales = np.sort(np.exp(rng.uniform(0.1, 0.7) * rng.normal(size=k)))[::-1]
    drawn = [_figure(rng, n, rng.choice(kinds)) for _ in range(k)]
    if k > 1 and rng.random() < 0.2:  # One that encloses the others.
        drawn[0], scales[0] = (
            _figure(rng, n, rng.choice(["ring", "arc"])),
            scales[0] * rng.uniform(2, 4) * k**0.3,
        )
    shares = (np.array([area for _, area in drawn]) * scales**2) ** rng.choice([0, 0.5, 1])
    shares *= np.exp(rng.uniform(0, 0.6) * rng.normal(size=k))
    sizes = np.maximum(shares / shares.sum() * n, min(20, n // k)).astype(int)
    parts, apart, placed = [], log_uniform(rng, 1.0, 7), np.empty((0, 2))
    for (points, area), scale, size in zip(drawn, scales, sizes, strict=True):
        points = rng.permutation(points)[:size] * scale @ rotation(rng, 2)
        core = points[np.linalg.norm(points, axis=1) <= 1.15 * scale] if size > 30 else points
        core, shift = core if len(core) else points, np.zeros(2)
        if len(placed):
            tree, gap = KDTree(placed), apart * scale * max((area / size) ** 0.5, 6 / size)
            for attempt in range(400):
                shift = rng.normal(size=2) * 0.08 * attempt * scales[0] / 2
                if tree.query(core[:150] + shift)[0].min() > gap:
                    break
        parts.append(points + shift)
        placed = np.vstack([placed, core + shift])
    return parts


def _nested_figures(rng, n, k):
    """Rings in rings, the arms of a spiral, moons that interlock, or stripes."""
    form, width, parts = rng.integers(4), log_uniform(rng, 0.01, 0.22), []
    turns, height, core = rng.uniform(0.6, 3), rng.uniform(0, 1.2), rng.random() < 0.5
    is_random, flare = rng.random() < 0.7, rng.choice([0, 0, 1])
    length, slope = rng.uniform(2, 8), rng.choice([0, 0.5, 1])
    shares = (np.arange(k) + 1.0) ** (slope * (form == 0))
    for group, size in enumerate((n * shares / shares.sum()).astype(int)):
        along = rng.random(size) if is_random else np.linspace(0, 1, size)
        if form == 0:
            angles, radii = (
                2 * np.pi * along,
                group + (0.3 * rng.random(size) if core and not group else 1 - core / 2),
            )
        elif form == 1:
            along = along ** (1 - slope / 2) * max(turns * 2 / max(k, 2), 0.5)
            angles, radii = 2 * np.pi * (along + group / k), (along + 0.2) * max(k, 1.5)
        if form <= 1:
            line = np.c_[np.cos(angles) * radii, np.sin(angles) * radii]
        elif form == 2:
            side = (-1) ** group
            line = (
                2
                * np.c_[np.cos(np.pi * along) + group * 1.1, side * (np.sin(np.pi * along) - 0.25)]
            )
        else:
            line = np.c_[
                length * along, group * (1 + height / 3) + height * np.sin(length * along) / 2
            ]
        widths = width * (1 + flare * (form > 0) * (along / along.max() - 0.5))
        parts.append(line + widths[:, None] * rng.normal(size=(size, 2)))
    return parts


def _solids(rng, n, k):
    """Shells round a core, or rings that interlock, in three axes."""
    labels, width = draw_labels(rng, n, k), log_uniform(rng, 0.02, 0.15)
    directions = rng.normal(size=(n, 3))
    if rng.random() < 0.5:
        directions[:, 2] = 0
        points = 2 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        points = np.where(labels[:, None] % 2, points[:, [0, 2, 1]], points) + np.outer(
            labels, [2.5, 0, 0]
        )
    else:
        radii = labels + 0.3 + 0.7 * (k == 1) + rng.uniform(0, 0.3) * rng.random(n)
        points = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    return points + width * rng.normal(size=(n, 3)), labels


def figures(rng, n, k):
    """Curves, rings, boxes and blobs in the plane, now and then with noise or a third axis."""
    if k < 4 and n > 300 * k and rng.random() < 0.15:
        return _solids(rng, n, k)
    nested = rng.integers(min(k, 2), min(k, 4) + 1) if rng.random() < 0.4 else 0
    parts = _nested_figures(rng, n * nested // k, nested) if nested else []
    if k > nested:
        more = _scattered_figures(rng, n * (k - nested) // k, k - nested)
        if parts:
            ours, theirs = np.vstack(parts), np.vstack(more)
            factor = np.ptp(ours) / np.ptp(theirs) * rng.uniform(0.5, 1.3)
            shift = ours[:, 0].max() + np.ptp(ours) * rng.uniform(0.04, 0.3)
            more = [(each - [theirs[:, 0].min(), 0]) * factor + [shift, 0] for each in more]
        parts += more
    points, labels = np.vstack(parts), np.repeat(np.arange(k), [len(each) for each in parts])
    points = points @ rotation(rng, 2) if rng.random() < 0.5 else points
    if k > 1 and rng.random() < 0.25:
        count = int(n * log_uniform(rng, 0.01, 0.25))
        points = np.vstack([points, rng.uniform(points.min(0), points.max(0), (count, 2))])
        labels = np.r_[labels, np.full(count, -1)]
    if rng.random() < 0.12:
        depth = rng.normal(size=len(points)) * points.std() * log_uniform(rng, 0.01, 0.15)
        points = np.c_[points, depth] @ rotation(rng, 3)
    return points, labels


def latent_classes(rng, n, k):
    """Codes of categories: independent within a class, or tied by subclasses or traits."""
    d, labels = (
        whole(rng, 4, 40) if rng.random() < 0.8 else whole(rng, 40, 250),
        draw_labels(rng, n, k),
    )
    most, lopsided = rng.choice([2, 2, 3, 5, 8, 12]), rng.uniform(0.2, 1.6)
    strength = log_uniform(rng, 0.8, 4) * min(1, (12 / d) ** 0.4) * (k > 1)
    copying, idle = rng.choice([0, 0, 0.3, 0.7]) * (k > 1), rng.choice([0, 0.2, 0.6])
    codes, exact = np.empty((n, d)), rng.random() < 0.3
    trait = rng.normal(size=(n, 1)) * rng.choice([0, 0, 0.5, 1])
    count = whole(rng, 2, 10) if k < 7 and rng.random() < 0.35 else 1
    subclasses, parting = (
        labels * count + rng.integers(count, size=n),
        rng.uniform(0.4, 1.3) * (count > 1),
    )
    families = rng.integers(max(k // 3, 1), size=k) if rng.random() < 0.4 else np.zeros(k, int)
    rarity = rng.uniform(1, 3) * (most == 2 and rng.random() < 0.4)  # Boxes that few tick.
    for column in range(d):
        levels = rng.integers(2, most + 1)
        effects = rng.normal(size=(k, levels)) + rng.normal(size=(k, levels))[families]
        effects = effects[labels] + parting * rng.normal(size=(k * count, levels))[subclasses]
        effects *= (column < 3 or rng.random() > idle) * np.exp(
            0.4 * rng.normal() + 1.5 * exact * rng.random()
        )
        odds = strength * effects + lopsided * rng.normal(size=levels) + rarity * np.eye(levels)[0]
        odds += trait * rng.normal(size=levels) * (levels == 2 or k > 1)
        if column and rng.random() < copying:
            parent = codes[:, rng.integers(column)].astype(int)
            odds += rng.uniform(0.5, 2.5) * rng.normal(size=(parent.max() + 1, levels))[parent]
        codes[:, column] = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    return codes, labels


def independent_columns(rng, n, k):
    """The textbook mixture: given the class, each column is noise about its own centre."""
    d, labels = whole(rng, 4, 30), draw_labels(rng, n, k)
    centres = rng.normal(size=(k, d)) * ((np.arange(d) < 3) | (rng.random(d) < rng.uniform(0.5, 1)))
    spreads = np.exp(rng.choice([0, 0.25]) * rng.normal(size=(k, d)))
    return log_uniform(rng, 0.7, 2.5) * centres[labels] + spreads[labels] * rng.normal(
        size=(n, d)
    ), labels


def records(rng, n, k):
    """Causes of a register's columns, of which the class is the broadest.

    Others, such as sex or a site, each move a few columns, and columns follow one another.
    """
    d, labels = whole(rng, 5, 32), draw_labels(rng, n, k)
    centres = _related_centres(rng, k, d) * (
        rng.random(d) < rng.uniform(0.5, 1)
    ) + 1e-3 * rng.random((k, d))
    if rng.random() < 0.4:  # Stages of one condition.
        centres = 0.3 * centres + np.outer(np.arange(k), rng.normal(size=d))
    shifts = (centres * log_uniform(rng, 2.4, 7) / _nearest_gap(centres))[labels] * (k > 1)
    points = (
        unimodal(rng, n, d, 0.7) * np.exp(rng.choice([0, 0.4]) * rng.normal(size=(k, d)))[labels]
    )
    points += unimodal(rng, n, 1) * rng.normal(size=d) * rng.uniform(0, 0.8)
    if k > 1 and rng.random() < 0.3:
        points = _measured_again(rng, points, labels)
    points += shifts
    for column in np.flatnonzero(rng.random(d) < rng.uniform(0, 0.5)):
        points[:, column] += rng.normal(0, 1.5) * points[:, rng.integers(d)]
    return points, labels
