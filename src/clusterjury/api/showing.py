"""Fill in what is worked out only when a view is shown: profiles, topics and names."""

from dataclasses import replace

import numpy as np

from clusterjury.api.job import Job
from clusterjury.data.counts import Counts
from clusterjury.data.graph import Graph
from clusterjury.records.clustering import LevelView
from clusterjury.records.profile_table import gains_of
from clusterjury.records.profiles import profile_of
from clusterjury.records.topics import Topic, describe_topics
from clusterjury.report.naming import automatic_names, true_names
from clusterjury.report.rows import Rows, link_figures
from clusterjury.report.sampling import sample_rows
from clusterjury.runtime.arrays import Ints
from clusterjury.selection.targets import held_out_halves

_TOPIC_ROWS = 20_000
_NAMELESS = ("graph", "distances", "vectors")
"""Kinds with no columns or words, whose clusters are named after their members."""


def rows_of(job: Job, *, names_rows: bool = False) -> Rows:
    """An input's own row names may be identifiers, so they are used only where nothing else is."""
    counts = job.data if isinstance(job.data, Counts) else job.counts
    data = job.data if job.far is None else job.data.reweighted(job.data.weights * ~job.far)
    ids = job.ids if names_rows or (job.kind in _NAMELESS and counts is None) else None
    sides = tuple(filter(None, (job.describe, job.target, job.covariates)))
    return Rows(data, job.source, ids, counts, job.shown, sides)


def profiled(view: LevelView, job: Job) -> LevelView:
    if view.topics or (view.profile and view.profile.names):
        return view
    labels, k, counts = view.labels, view.level.k, rows_of(job).counts
    if job.describe is not None:
        view = replace(view, described=profile_of(job.describe, labels, k))
    if counts is not None:
        return replace(view, topics=_topics(counts, labels, k))
    table = link_figures(job.data, labels) if isinstance(job.data, Graph) else job.shown
    if table is None:
        return view
    profile = profile_of(table, labels, k)
    names = true_names(table, labels, profile) if k > 1 else ("",)
    return replace(view, profile=replace(profile, names=names))


def with_gains(view: LevelView, job: Job, seed: int) -> LevelView:
    """On the half that made no cluster. An edit by hand has seen both."""
    if job.target is None or view.gains or view.edits or view.level.k == 1:
        return view
    target = job.target.take(job.first_copies)
    rows, train, test, _ = held_out_halves(job.rows, target, seed)
    target = replace(target, weights=job.rows.weights, frequencies=job.rows.frequencies)
    labels = job.of_rows(view.labels)[rows]
    return replace(view, gains=gains_of(target.take(rows), labels, view.level.k, train, test))


def _topics(counts: Counts, labels: Ints, k: int) -> tuple[Topic, ...]:
    if counts.n_rows <= _TOPIC_ROWS:
        return describe_topics(counts, labels, k)
    rows = sample_rows(labels, _TOPIC_ROWS)
    drawn = labels[rows].astype(np.intp)
    stands_for = np.bincount(labels[labels >= 0])[drawn] / np.bincount(drawn)[drawn]
    sample = counts.take(rows).reweighted(counts.weights[rows] * stands_for)
    return tuple(
        replace(topic, typical_rows=tuple(rows[list(topic.typical_rows)].tolist()))
        for topic in describe_topics(sample, drawn, k)
    )


def names_of(view: LevelView, job: Job | None) -> tuple[str, ...]:
    """The user's names, and automatic ones for the rest. Those that quote ids are never saved."""
    suggested = None
    if job is not None and job.kind in _NAMELESS and not view.topics:
        rows, labels, noun = rows_of(job), view.labels, "nodes " * (job.kind == "graph")
        central = (each[:2].tolist() for each in rows.central(labels, view.level.k))
        suggested = [f"around {noun}{', '.join(map(rows.label, each))}" for each in central]
    automatic = automatic_names(view, suggested)
    return tuple(own or name for own, name in zip(view.names or automatic, automatic, strict=True))
