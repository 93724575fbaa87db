"""Give a saved result its rows again, or fit it to new ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clusterjury.api.fitting import evidence_for, fit
from clusterjury.api.job import Job
from clusterjury.api.kinds import prepare
from clusterjury.api.labelling import assign, views_of
from clusterjury.criteria.partitions import best_matching, cluster_jaccard
from clusterjury.data.dataset import by_blocks
from clusterjury.data.roles import Roles
from clusterjury.evidence.stability import DISSOLVES
from clusterjury.records.clustering import Clustering, View
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.selection.request import Request


def _for_new_rows(roles: Roles) -> Roles:
    return replace(roles, weight_values=None, frequency_values=None)


def _read(record: Clustering, data: Any, roles: Roles) -> tuple[Job, Any]:
    """The data as the options of the fit read it afresh, and as the fitted model encodes it."""
    reading: dict[str, Any] = {**record.reading, "kind": record.kind}
    job = prepare(data, roles, **reading)
    return job, record.reader.encode(data if job.source is None else job.source)


def same_rows(record: Clustering, data: Any) -> Job:
    job, encoded = _read(record, data, _for_new_rows(record.roles))
    if record.roles.has_weight_arrays and encoded.n_rows == len(record.view.labels):
        job, encoded = _read(record, job.source or data, record.roles)
    labels = record.view.labels
    if encoded.n_rows != len(labels):
        problem = f"it has {encoded.n_rows:,} rows and not {len(labels):,}"
    else:
        assert record.yardstick is not None
        now, usable = by_blocks(record.yardstick.strangeness, encoded), labels >= 0
        changed = usable & ~np.isclose(now, record.strangeness, 1e-3, 1e-3, equal_nan=True)
        moved = usable & (assign([record.view.level], encoded)[0][0] != labels)
        # Another processor may round a close call the other way, but no other row gets its label.
        if np.mean(changed | moved) <= 0.002 and not np.any(changed & moved):
            repeats = (
                {"frequencies": job.data.frequencies} if hasattr(encoded, "frequencies") else {}
            )
            encoded = replace(encoded, weights=job.data.weights, **repeats)
            return replace(job, data=encoded, reader=record.reader)
        problem = "its values or their order differ"
    raise InputError(
        f"This is not the data that the model was fitted on: {problem}. "
        "For new rows use predict or refit."
    )


def refitted(
    record: Clustering, data: Any, k: Any, adapt: Callable[[Job], Job] = lambda job: job
) -> tuple[Clustering, Job]:
    """A fresh fit whose clusters take the numbers and names of the old ones that they match."""
    roles = _for_new_rows(record.roles)
    job, encoded = _read(record, data, roles)
    job, old = adapt(job), record.view
    ((before, _),) = assign([old.level], encoded)
    ks = None if isinstance(k, str) and k == "auto" else Request.of(record.k if k is None else k).ks
    request = replace(record.request, ks=ks, max_k=None if ks else record.request.max_k)
    new = replace(fit(job, request, roles), reading=record.reading)
    both = job.kept[before[job.kept] >= 0]
    if not len(both):
        raise InputError("The old model can place none of these rows; cluster them afresh.")
    pair = new.view.labels[both].astype(np.intp), before[both].astype(np.intp)
    ancestors, overlap = np.full(new.k, -1), np.zeros(new.k)
    ancestors[: pair[0].max() + 1] = best_matching(*pair, job.data.weights[both])
    overlap[: pair[0].max() + 1] = cluster_jaccard(*pair, job.data.weights[both])
    numbers = _numbers(ancestors)
    view = _renumbered(new, numbers, job)
    order = np.argsort(numbers)
    ancestors, overlap = ancestors[order], overlap[order]
    names = tuple(old.names[i] if i >= 0 else "" for i in ancestors) if old.names else ()
    new = replace(new, notes=(*new.notes, *_changes(ancestors, overlap, record.k)))
    return new.showing(replace(view, names=names)), job


def _numbers(ancestors: Ints) -> Ints:
    """Each cluster takes its ancestor's number where that leaves no gap, and else a free one."""
    keeps = (ancestors >= 0) & (ancestors < len(ancestors))
    numbers = ancestors.copy()
    numbers[~keeps] = np.setdiff1d(np.arange(len(ancestors)), ancestors[keeps])
    return numbers


def _renumbered(record: Clustering, numbers: Ints, job: Job) -> View:
    view = record.view
    if np.array_equal(numbers, np.arange(record.k)):
        return view
    level = replace(view.level, groups=numbers[view.level.groups])
    (new,) = views_of(job, [level], renumber=False)
    return replace(new, guarantee=view.guarantee, evidence=evidence_for(job, new, record.request))


def _changes(ancestors: Ints, overlap: Any, old_k: int) -> list[str]:
    notes = []
    for cluster, ancestor in enumerate(ancestors.tolist()):
        if ancestor < 0:
            notes.append(f"Cluster {cluster} is new.")
        elif ancestor != cluster:
            notes.append(f"Cluster {cluster} was cluster {ancestor} before the refit.")
        if ancestor >= 0 and overlap[cluster] <= DISSOLVES:
            notes.append(
                f"Cluster {cluster} has changed much: it overlaps its old self by "
                f"{overlap[cluster]:.0%}."
            )
    gone = np.setdiff1d(np.arange(old_k), ancestors).tolist()
    return notes + [f"The old cluster {cluster} has no counterpart." for cluster in gone]
