"""Say a profile in the user's own column names and units, and name clusters by it."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np

from clusterjury.data.identifiers import FEWEST_ROWS
from clusterjury.data.schema import Column
from clusterjury.data.table import Table
from clusterjury.models.mixture.encoding import column_of
from clusterjury.records.clustering import LevelView
from clusterjury.records.profiles import Feature, Profile, values_of
from clusterjury.records.topics import Topic
from clusterjury.report.sampling import observations
from clusterjury.report.text import plain
from clusterjury.report.wording import percent
from clusterjury.runtime.arrays import Floats, Ints

HOLDS_FOR = 0.7
"""Each part of a name is true of this share of its cluster. A missing value counts against it."""

_CURRENCIES = "$€£¥₹₩"
_LONG_NAME, _MOST_PARTS, _WEAKEST = 62, 4, 0.15
_SAMPLE, _BINS, _FEWEST_FOR_RANGE = 20_000, 200, 10
_COMMON_WORD = 0.2


def _decimals(feature: Feature, value: float) -> int:
    return 1 - math.floor(math.log10(feature.spread or abs(value) or 1))


def figure(feature: Feature, value: float) -> str:
    """With as many digits as the column's spread makes telling."""
    if not math.isfinite(value):
        return "-"
    if feature.level is not None:
        return percent(round(value, 9))
    if feature.is_date and -719_000 < value < 2_932_000:
        moment = datetime(1970, 1, 1) + timedelta(days=value)
        return moment.isoformat(" ", "minutes")[: 10 if feature.spread > 3 else None]
    decimals = _decimals(feature, value)
    text = f"{value:z,.{max(decimals, 0)}f}" if -12 < decimals < 7 else f"{value:.3g}"
    if 1000 < feature.overall < 2200 and feature.spread < 100:  # Years, most likely.
        text = text.replace(",", "")
    return with_unit(text, feature.unit)


def with_unit(text: str, unit: str) -> str:
    return unit + text if unit in _CURRENCIES else text + (unit if unit == "%" else f" {unit}")


class _Part(NamedTuple):
    """Of a name: that a column lies in a closed range, or has one of a few levels."""

    text: str
    strength: float
    column: Column
    limits: tuple[float, float] | None = None
    levels: tuple[int, ...] = ()


def _holds(part: _Part, table: Table, rows: Ints) -> bool:
    if part.limits:
        values = values_of(table, part.column, rows)
        inside = (part.limits[0] <= values) & (values <= part.limits[1])
    else:
        inside = np.isin(column_of(table, part.column.name)[rows], part.levels)
    return bool(np.average(inside, weights=table.weights[rows]) >= HOLDS_FOR)


def _graded(column: Column, edges: Floats, counts: Floats, sizes: Floats) -> dict[int, _Part]:
    """From [cluster, bin] weights. A bin ends at its edge, and values within one count as tied."""
    own, others = (x / x.sum(axis=1, keepdims=True).clip(1e-9) for x in (counts, _rest(counts)))
    lower, higher = others.cumsum(axis=1) - others, 1 - others.cumsum(axis=1)
    strengths = np.ptp((own - others).cumsum(axis=1), axis=1)  # Kuiper's statistic.
    medians = (own.cumsum(axis=1) >= 0.5).argmax(axis=1)
    rank = np.sign(medians[:, None] - medians[counts.any(axis=1)]).sum(axis=1)[:, None]
    low, high = ("early", "late") if column.type == "date" else ("low", "high")
    bands = {
        low: (higher >= 0.6) & (rank < 0),
        high: (lower >= 0.6) & (rank > 0),
        "mid": (lower >= 0.2) & (higher >= 0.2),
        f"very {low}": higher >= 0.9,
        f"very {high}": lower >= 0.9,
    }
    true = {word: (counts * x).sum(axis=1) >= HOLDS_FOR * sizes for word, x in bands.items()}
    below, above = (own.cumsum(axis=1) - own)[:, medians], 1 - own.cumsum(axis=1)[:, medians]
    for word, beyond in ((low, below), (high, above)):  # Very low is lower than another low one.
        true[f"very {word}"] &= true[word] & (beyond[:, true[word]] >= 0.8).any(axis=1)
    parts, starts = {}, np.nextafter(np.r_[-np.inf, edges[:-1]], np.inf)
    for word in ("mid", high, low, f"very {high}", f"very {low}"):
        for i in np.flatnonzero(true[word] & (sizes > 0) & _rest(counts).any(axis=1)).tolist():
            limits = starts[bands[word][i]][0], edges[bands[word][i]][-1]
            strength = strengths[i] * (0.8 if word == "mid" else 1)
            parts[i] = _Part(f"{word} {plain(column.name, 40)}", strength, column, limits)
    return parts


def _answered(column: Column, counts: Floats, sizes: Floats) -> dict[int, _Part]:
    """From [cluster, level] weights: the commonest answer, or the two commonest."""
    own, others = (
        counts / sizes.clip(1e-9)[:, None],
        _rest(counts) / _rest(sizes).clip(1e-9)[:, None],
    )
    own[:, list(column.withheld)] = 0
    parts = {}
    for i, order in enumerate(np.argsort(-own, axis=1, kind="stable")):
        levels = sorted(order[: 1 if own[i, order[0]] >= HOLDS_FOR else 2].tolist())
        if own[i, levels].sum() >= HOLDS_FOR and len(levels) < len(column.levels):
            said = " or ".join(plain(column.levels[level], 40) for level in levels)
            strength = (own - others)[i, levels].sum() * (1 if len(levels) == 1 else 0.8)
            parts[i] = _Part(
                f"{plain(column.name, 40)}: {said}", strength, column, None, (*levels,)
            )
    return parts


def _rest(counts: Floats) -> Floats:
    return counts.sum(axis=0) - counts


def _parts(table: Table, column: Column, labels: Ints, k: int) -> list[dict[int, _Part]]:
    def tally(bins: Ints, width: int) -> Floats:
        cells = labels * (width + 1) + np.minimum(bins, width)
        return np.bincount(cells, table.weights, k * (width + 1)).reshape(k, -1)[:, :-1]

    sizes, found = np.bincount(labels, table.weights, k), []
    if column.is_coded:
        counts = tally(column_of(table, column.name), len(column.levels))
        found.append(_answered(column, counts, sizes))
    if not column.is_coded or (column.type == "ordered" and len(column.levels) > 2):
        values = values_of(table, column)
        known = np.sort(values[~np.isnan(values)])
        edges = np.r_[np.unique(known[:: 1 + len(known) // _BINS]), np.inf]
        found.append(_graded(column, edges, tally(edges.searchsorted(values), len(edges)), sizes))
    return found


def _ranges(table: Table, rows: Ints, profile: Profile, cluster: int) -> Iterator[_Part]:
    """The middle 80% of each telling number, to the digits that are shown."""
    columns = {column.name: column for column in table.schema.numeric}
    for feature in (profile.features[i] for i in profile.traits(cluster)):
        column = columns.get(feature.column)
        if column and len(rows) >= _FEWEST_FOR_RANGE and -12 < _decimals(feature, 0) < 7:
            values, step = values_of(table, column, rows), 10.0 ** -max(_decimals(feature, 0), 0)
            low, high = np.nanquantile(values, [0.1, 0.9]) / step
            limits = np.floor(low) * step, np.ceil(high) * step
            said = " to ".join(dict.fromkeys(figure(feature, limit) for limit in limits))
            yield _Part(f"{plain(column.name, 40)}: {said}", 0, column, limits)


def true_names(table: Table, labels: Ints, profile: Profile) -> tuple[str, ...]:
    """Parts are proposed on a sample, and each is checked on all the rows of its cluster."""
    k, (rows, weights) = len(profile.values), observations(table, labels, _SAMPLE)
    sample = table.take(rows).select({each.column for each in profile.features}).reweighted(weights)
    offers = [
        offer
        for column in sample.schema.columns
        for offer in _parts(sample, column, labels[rows].astype(np.intp), k)
    ]
    members = [np.flatnonzero((labels == i) & (table.weights > 0)) for i in range(k)]
    true: list[list[_Part]] = []
    for i, own in enumerate(members):
        best: dict[str, _Part] = {}
        is_shown = table.frequencies[own].sum() >= FEWEST_ROWS
        for part in sorted((each[i] for each in offers if i in each), key=lambda x: -x.strength):
            if is_shown and part.strength >= _WEAKEST:
                best.setdefault(part.column.name, part)
        true.append(list(islice((x for x in best.values() if _holds(x, table, own)), 8)))
    said = [{part.text.removeprefix("very ") for part in parts} for parts in true]
    names = [_telling(parts, said[:i] + said[i + 1 :]) for i, parts in enumerate(true)]
    for i in [i for i, name in enumerate(names) if not name or names.count(name) > 1]:
        ranges = (x for x in _ranges(table, members[i], profile, i) if _holds(x, table, members[i]))
        names[i] = ", ".join(part.text for part in islice(ranges, 2)) or names[i]
    return tuple(names)


def _telling(parts: list[_Part], rivals: list[set[str]]) -> str:
    """The strongest part, those that other clusters with it lack, and more if the name is short."""
    chosen: list[_Part] = []
    for part in parts:
        alike = [each for each in rivals if part.text.removeprefix("very ") in each]
        if len(chosen) < _MOST_PARTS and (not chosen or len(alike) < len(rivals)):
            chosen, rivals = [*chosen, part], alike
    for part in parts:
        is_short = sum(len(x.text) + 2 for x in (*chosen, part)) <= _LONG_NAME and len(chosen) < 3
        if is_short and part not in chosen and 2 * part.strength >= parts[0].strength:
            chosen.append(part)
    return ", ".join(part.text for part in parts if part in chosen)


def _from_figures(profile: Profile, cluster: int) -> str:
    """Without the rows, only a mean or a share is known to be true."""
    said = [(profile.features[i], profile.values[cluster, i]) for i in profile.traits(cluster)]
    return ", ".join(
        f"{plain(x.column, 40)}: {plain(x.level, 40) if x.level else 'mean ' + figure(x, value)}"
        for x, value in [each for each in said if not each[0].level or each[1] >= HOLDS_FOR][:2]
    )


def word_order(topic: Topic) -> list[int]:
    """Words that are common everywhere, such as "the", come last, unless far commoner here."""
    common = [
        _COMMON_WORD < x > here - 0.5 for here, x in zip(topic.shares, topic.elsewhere, strict=True)
    ]
    return sorted(range(len(topic.words)), key=common.__getitem__)


def _key_words(topic: Topic) -> list[str]:
    """Without "awards" beside "award"."""
    words: list[str] = []
    for word in (plain(topic.words[i], 30) for i in word_order(topic)):
        stems = (word.startswith(x) or x.startswith(word) for x in words if (x + word).isalpha())
        if not any(stems):
            words.append(word)
    return words


def _topic_names(topics: tuple[Topic, ...]) -> list[str]:
    """Three words, and more where those do not tell it from every other topic."""
    words, lengths = [_key_words(topic) for topic in topics], [3] * len(topics)
    for _ in range(3):
        keys = [frozenset(each[:length]) for each, length in zip(words, lengths, strict=True)]
        seen = Counter(keys)
        lengths = [length + (seen[key] > 1) for length, key in zip(lengths, keys, strict=True)]
    return [", ".join(each[:length]) for each, length in zip(words, lengths, strict=True)]


def automatic_names(view: LevelView, suggested: list[str] | None = None) -> tuple[str, ...]:
    """One for each cluster, all different."""
    k, profile = view.level.k, view.profile
    if k == 1:
        return ("all rows",)
    names = suggested or _topic_names(view.topics) or [""] * k
    if profile and not any(names):
        names = list(profile.names) or [_from_figures(profile, i) for i in range(k)]
    repeats = Counter(names)
    return tuple(
        name if name and repeats[name] == 1 else f"cluster {i}" + f": {name}" * bool(name)
        for i, name in enumerate(names)
    )
