"""How much each row counts."""

import numpy as np

from clusterjury.data.encoding import read_numbers, without_rounding
from clusterjury.data.roles import Roles
from clusterjury.data.source import Source
from clusterjury.runtime.arrays import Bools, Floats
from clusterjury.runtime.errors import InputError

_MAX_TOTAL = 1e15


def row_weights(source: Source, roles: Roles, usable: Bools | None = None) -> tuple[Floats, Floats]:
    """Each row's weight and frequency. Both are zero if either was given as zero.

    The weights of the `usable` rows sum to Kish's effective sample size.
    """
    frequencies = _given(source, roles, "frequencies", roles.frequency_values)
    sampling = _given(source, roles, "weights", roles.weight_values)
    if frequencies is None:
        frequencies = np.ones(source.n_rows)
    if sampling is not None:
        frequencies = frequencies * (sampling > 0)
    counted = frequencies if usable is None else frequencies * usable
    if not frequencies.any():
        raise InputError("Every row has a weight or frequency of zero; give some rows more.")
    if frequencies.sum() > _MAX_TOTAL:
        raise InputError(f"The frequencies sum to over {_MAX_TOTAL:g}; pass them as weights.")
    if sampling is None or not counted.any():
        return frequencies, frequencies
    # Rounding off the last bits makes the weights identical at any scale.
    fraction, exponent = np.frexp(sampling / sampling[counted > 0].max())
    relative = np.ldexp(np.rint(fraction * 2.0**36), exponent - 36)
    mass = counted * relative
    return frequencies * relative * (mass.sum() / (mass * relative).sum()), frequencies


def _given(source: Source, roles: Roles, option: str, values: Floats | None) -> Floats | None:
    if getattr(roles, option) is not None:
        name, *others = roles.find(option, source.names)
        if others:
            raise InputError(f"{option} names several columns; give one.")
        values = read_numbers(source, name).copy()
    if values is None:
        return None
    if values.shape != (source.n_rows,):
        raise InputError(
            f"{option} has shape {values.shape}; give one number for each of the "
            f"{source.n_rows:,} rows."
        )
    values = without_rounding(values)
    wrong = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(wrong):
        found = "no value" if np.isnan(values[wrong[0]]) else f"{values[wrong[0]]:g}"
        raise InputError(
            f"{option} has {found} in row {wrong[0] + 1:,}; give every row a number from 0 up."
        )
    return values


def quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The distinct quantiles of the values that are present and have some weight."""
    seen = (weights > 0) & ~np.isnan(values)
    if not seen.any():
        return np.empty(0)
    return np.unique(
        np.quantile(values[seen], shares, weights=weights[seen], method="inverted_cdf")
    )
