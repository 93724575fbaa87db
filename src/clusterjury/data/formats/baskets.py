"""Files that list the items of one basket on each line."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from clusterjury.data.cells import fold, tidy
from clusterjury.data.formats.layout import Row, is_figure
from clusterjury.data.source import Source


def look_like_baskets(rows: list[Row]) -> bool:
    """Lines of many lengths, without gaps or repeats, whose words turn up in any position."""
    baskets = [[cell for cell in row if cell] for row in rows]
    lengths = Counter(map(len, baskets))
    if len(lengths) < 3 or max(lengths.values()) > 0.7 * len(rows):
        return False
    if any(row[: len(basket)] != basket for row, basket in zip(rows, baskets, strict=True)):
        return False
    items = [item for basket in baskets for item in basket]
    repeats = len(items) - sum(len(set(basket)) for basket in baskets)
    if 10 * sum(map(is_figure, items)) > len(items) or 50 * repeats > len(items):
        return False
    places = Counter(item for item, _ in {(item, at) for b in baskets for at, item in enumerate(b)})
    return 2 * sum(places[item] > 1 for item in items) > len(items)


def read_baskets(rows: Iterable[Row]) -> Source:
    from scipy import sparse

    columns: dict[str, tuple[int, str]] = {}
    items, ends = [], [0]
    for row in rows:
        named = {fold(cell): cell for cell in row if cell.strip()}
        items += [columns.setdefault(key, (len(columns), tidy(named[key])))[0] for key in named]
        ends.append(len(items))
    matrix = sparse.csr_array((np.ones(len(items)), items, ends), (len(ends) - 1, len(columns)))
    note = "The lines differ in length, so each is read as a basket of items."
    names = [name for _, name in columns.values()]
    return Source.of_matrix(matrix, names, notes=(note,), names_are_cells=True)
