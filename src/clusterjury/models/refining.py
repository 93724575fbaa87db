"""Improve a fitted model from statistics that add up across parts of the data.

`statistics` describes one part, the caller sums them, and `updated` takes one step.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.criteria.labels import weighted_members
from clusterjury.data.table import Table
from clusterjury.models.bottleneck.topics import Topics
from clusterjury.models.kmeans import Centres
from clusterjury.models.mixture.design import SIZE, design_of
from clusterjury.models.mixture.em import Fit, Form, Scorer, estimate
from clusterjury.models.mixture.encoding import Events
from clusterjury.models.mixture.model import MixtureModel, WithRare
from clusterjury.models.predictor import Calibrated
from clusterjury.models.shapes.space import Placed
from clusterjury.runtime.arrays import Floats

Statistics = list[Any]
"""Arrays, dense or sparse, that are summed place by place."""


def can_refine(model: Any) -> bool:
    """Prototypes of free shapes have no such statistics. Those of counts differ in layout."""
    match model:
        case Placed() | Calibrated():
            return can_refine(model.model)
        case MixtureModel():
            return not any(isinstance(feature, Events) for feature in model.encoding.coded)
    return isinstance(model, Centres | Topics | WithRare)


def statistics(model: Any, data: Any) -> Statistics:
    """Of the weighted rows of `data`, as `model` divides them."""
    match model:
        case MixtureModel():
            design = design_of(data, model.encoding)
            return [Scorer.under(design, *model.fit_on(design)).statistics()[0]]
        case Calibrated():
            return statistics(model.model, data)
        case Placed():
            placed = Table.of_numbers(model.space.coordinates(data))
            return statistics(model.model, placed.reweighted(data.weights))
        case Centres():
            labels = model.squared_distances(data).argmin(axis=1)
            members = weighted_members(labels, data.weights, len(model.centres))
            values = data.numbers * model.factors
            return [members @ np.nan_to_num(values), members @ ~np.isnan(values)]
        case Topics():
            rows = model.emphasis.rows(data).matrix
            return [weighted_members(model.labels(data), data.weights, model.k) @ rows]
    found = statistics(model.gate, data)
    if can_refine(model.common):
        is_common = model.gate.proba(data)[:, : -model.n_rare].sum(axis=1)
        found += statistics(model.common, data.reweighted(data.weights * is_common))
    return found


def updated(model: Any, sums: Statistics, example: Any) -> Any:
    """The model that `sums` call for. `example` is any rows of the same kind."""
    match model:
        case MixtureModel():
            return _updated_mixture(model, sums[0], example)
        case Calibrated():
            return replace(model, model=updated(model.model, sums, example))
        case Placed():
            placed = Table.of_numbers(model.space.coordinates(example))
            return replace(model, model=updated(model.model, sums, placed))
        case Centres():
            means = np.divide(sums[0], sums[1], out=model.centres.copy(), where=sums[1] > 0)
            return replace(model, centres=means)
        case Topics():
            # The confidence was calibrated for the sample's mass.
            table = (sums[0] * (model.masses.sum(dtype=float) / sums[0].sum())).astype(np.float32)
            table.sort_indices()
            return replace(model, starts=table.indptr, words=table.indices, masses=table.data)
    common = updated(model.common, sums[1:], example) if sums[1:] else model.common
    return replace(model, gate=updated(model.gate, sums, example), common=common)


def _updated_mixture(model: MixtureModel, sums: Floats, example: Table) -> MixtureModel:
    if sums[SIZE].min() < 1:
        return model
    design = design_of(example, model.encoding)
    form, spreads = model.fit_on(design)[0], model.covariances
    if form.full and (spreads == spreads[0]).all():
        form = Form.free(design.layout, "tied")
    elif not form.full and (spreads == spreads[:, :1]).all():
        form = Form.free(design.layout, "spherical")
    estimates = estimate(design.layout, form, sums)
    return MixtureModel.of(design.layout, Fit(form, estimates, sums, np.nan, 0, False, 1))
