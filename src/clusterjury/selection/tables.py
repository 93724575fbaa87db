"""Send a table to the search that suits its columns."""

from dataclasses import replace

from clusterjury.data.cells import listed
from clusterjury.data.roles import find_columns
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import plain_design
from clusterjury.runtime.errors import InputError
from clusterjury.selection import numeric
from clusterjury.selection.classes.components import SEARCH_ROWS, sample_of
from clusterjury.selection.classes.dependence import links_of, related
from clusterjury.selection.classes.select import select_classes
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.shortest import select_shortest

METHODS = (*numeric.METHODS, "nml")
INCIDENTAL = 0.25  # Up to this share of few-valued numbers leaves a table one of measurements.


def _weighed(table: Table, request: Request) -> tuple[Table, Request]:
    """Without the columns of zero weight, and with the weights under the table's own names."""
    names = [column.name for column in table.schema.columns]
    weights = {
        name: weight
        for key, weight in request.column_weights.items()
        for name in find_columns([*names, *table.schema.set_aside], key, "column_weights")
    }
    kept = [name for name in names if weights.get(name, 1) > 0]
    if not kept:
        raise InputError("column_weights gives every column zero; leave one above it.")
    request = replace(request, column_weights={n: w for n, w in weights.items() if n in kept})
    return (table if kept == names else table.select(kept)), request


def _measurements(table: Table) -> bool:
    coded, columns = table.schema.coded, table.schema.columns
    numbers_only = not any(column.as_number().is_coded for column in coded)
    return numbers_only and len(coded) <= INCIDENTAL * len(columns)


def _codes_are_idle(table: Table, seed: int) -> bool:
    """Whether no coded column is related to any other column. Alone, none can form a cluster."""
    sample = sample_of(table, SEARCH_ROWS, seed)
    links = links_of(plain_design(sample))
    return not related(links)[: len(table.schema.coded)].any()


def select_table(table: Table, request: Request) -> Selection:
    if request.method not in (None, *METHODS):
        raise InputError(f"method is {request.method!r}; for a table choose {', '.join(METHODS)}.")
    table, request = _weighed(table, request)
    if request.method == "nml":
        return select_shortest(table, request, select_table(table, Request(seed=request.seed)))
    schema = table.schema
    if not schema.coded or request.method not in (None, "mixture") or request.metric:
        return numeric.select_numeric(table, request)
    if schema.numeric and not request.column_weights and _codes_are_idle(table, request.seed):
        found = numeric.select_numeric(table.select([c.name for c in schema.numeric]), request)
        note = f"Left out, as related to no other column: {listed([c.name for c in schema.coded])}."
        return replace(found, notes=(*found.notes, note))
    return (numeric.select_numeric if _measurements(table) else select_classes)(table, request)
