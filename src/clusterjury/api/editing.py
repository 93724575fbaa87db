"""New results from an old one: merged, split, renamed, given its rows again, or refitted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from clusterjury.api.fitting import evidence_for, fit, select, with_level
from clusterjury.api.job import Job, assign, views_of
from clusterjury.api.reading import SUPPLIED, as_fitted, read
from clusterjury.criteria.labels import without_gaps
from clusterjury.criteria.partitions import best_matching, cluster_jaccard, overlaps
from clusterjury.data.cells import quoted
from clusterjury.data.dataset import by_blocks
from clusterjury.data.objects import aligned, index_of, is_networkx
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.evidence.resampling import Refit
from clusterjury.evidence.stability import DISSOLVES
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.report.wording import of_segments
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Level, Merged, Split
from clusterjury.selection.request import Request

Cluster = int | str
"""A cluster's number or name."""
_ALONE = "this result has one, so edit its segments, or another level"


def find_cluster(cluster: Any, names: Sequence[str]) -> int:
    if isinstance(cluster, str) and cluster in names:
        return names.index(cluster)
    is_number = isinstance(cluster, Integral) and not isinstance(cluster, bool)
    if is_number and 0 <= cluster < len(names):
        return int(cluster)
    remedy = f"give a name, or a number up to {len(names) - 1}"
    raise InputError(f"There is no cluster {quoted(cluster)}; {remedy if names[1:] else _ALONE}.")


def renamed(view: LevelView, new: Any, names: Sequence[str]) -> LevelView:
    if isinstance(new, Iterable) and not isinstance(new, Mapping | str):
        new = dict(enumerate(new))
        if len(new) != len(names):
            each = f"There are {len(names)} clusters; give a name for each, or a dict."
            raise InputError(each if names[1:] else f"There are {len(new)} names; {_ALONE}.")
    if not isinstance(new, Mapping) or not all(isinstance(name, str) for name in new.values()):
        raise InputError('Give the new names as a list or a dict, such as {0: "regulars"}.')
    own = list(view.names or [""] * len(names))
    for cluster, name in new.items():
        own[find_cluster(cluster, names)] = name.strip()
    shown = [name or old for name, old in zip(own, names, strict=True)]
    if twice := next((name for name in own if name and shown.count(name) > 1), None):
        raise InputError(f"Two clusters would be named {quoted(twice)}; merge them or rename one.")
    return replace(view, names=tuple(own) if any(own) else ())


def merged(view: LevelView, clusters: Sequence[int], job: Job | None) -> LevelView:
    """The union takes the lowest of the numbers, and later clusters move down to leave no gap."""
    clusters = sorted(set(clusters))
    if len(clusters) < 2:
        raise InputError("Name at least two different clusters to merge.")
    into = np.arange(view.level.k)
    into[clusters] = clusters[0]
    into = without_gaps(into)
    level = Level("merged", Merged(view.level.without_refit(), into), np.arange(into.max() + 1))
    edit = f"Clusters {', '.join(map(str, clusters))} of {view.level.k} were merged by hand."
    if job is None:
        labels = np.append(into, -1).astype(view.labels.dtype)[view.labels]
        new = LevelView(level, labels, view.confidence, np.bincount(into, view.sizes), np.nan)
        edit += " Without the data, each row kept the confidence it had."
    else:
        (new,) = views_of(job, [replace(level, refit=_refit_as(view, job, into))], renumber=False)
    parts = [
        [x for x, to in zip(view.names, into, strict=False) if x and to == i] for i in level.groups
    ]
    names = tuple(" + ".join(part) for part in parts) if view.names else ()
    return replace(new, names=names, edits=(*view.edits, edit))


def _homes(refitted: Ints, labels: Ints, weights: Floats) -> Ints:
    """For each refitted cluster, the original one that most of its rows come from."""
    return np.maximum(overlaps(refitted, labels, weights).favourites(), 0)


def _refit_as(view: LevelView, job: Job, into: Ints) -> Refit | None:
    """Fit the old clusters afresh, and merge the ones that stand for the same rows."""
    if (refit := view.level.refit) is None:
        return None
    labels, all_weights = into[job.of_rows(view.labels)], job.rows.weights

    def refit_and_merge(weights: Floats, seed: int) -> Ints:
        refitted = refit(weights, seed)
        return _homes(refitted, labels, all_weights)[refitted]

    return refit_and_merge


def split(view: LevelView, cluster: int, k: int, job: Job, request: Request) -> LevelView:
    (k,) = Request.of([k]).ks or ()
    if k < 2:
        raise InputError("A split needs k of 2 or more.")
    inner = replace(job, data=job.data.reweighted(job.data.weights * (view.labels == cluster)))
    selection = select(inner, replace(request, ks=(k,), max_k=None, min_size=0.0))
    if selection.k < 2:
        raise InputError(f"The rows of cluster {cluster} are all alike, so it cannot be split.")
    (parts,) = views_of(inner, [selection.headline])
    predictor = Split(view.level.without_refit(), cluster, parts.level.without_refit())
    refit = _refit_and_split(view, parts, job, job.input_place[inner.first_copies], predictor)
    level = Level("split", predictor, np.arange(view.level.k + selection.k - 1), refit)
    (new,) = views_of(job, [level], renumber=False)
    names = [*view.names, *[""] * (selection.k - 1)] if view.names else []
    for part, number in enumerate(predictor.numbers if names and names[cluster] else (), 1):
        names[number] = f"{view.names[cluster]} ({part})"
    edit = f"Cluster {cluster} of {view.level.k} was split in {selection.k} by hand."
    if selection.verdict == "none":
        edit += " Its rows look like one population, so the parts are only segments."
    return replace(new, names=tuple(names), edits=(*view.edits, edit))


def _refit_and_split(
    view: LevelView, parts: LevelView, job: Job, inner: Ints, model: Split
) -> Refit | None:
    """Fit the old clusters afresh, and the parts afresh on the `inner` rows."""
    outer_refit, inner_refit = view.level.refit, parts.level.refit
    if inner_refit is None or (outer_refit is None and view.level.k > 1):
        return None
    labels, all_weights = job.of_rows(view.labels), job.rows.weights
    first_parts = job.of_rows(parts.labels)

    def refit(weights: Floats, seed: int) -> Ints:
        if np.count_nonzero(weights[inner]) < model.parts.k:
            raise InputError("The resample holds too few rows of the cluster.")
        refitted = outer_refit(weights, seed) if outer_refit else labels
        new_parts, fresh = first_parts.copy(), inner_refit(weights[inner], seed)
        new_parts[inner] = _homes(fresh, first_parts[inner], all_weights[inner])[fresh]
        stands_in = _homes(refitted, labels, all_weights)[refitted] == model.cluster
        return np.where(stands_in, refitted.max() + 1 + new_parts, refitted)

    return refit


def _for_new_rows(roles: Roles) -> Roles:
    return replace(roles, weight_values=None, frequency_values=None)


def _read(record: Clustering, data: Any, roles: Roles, embed: Any) -> tuple[Job, Any]:
    """The data as the options of the fit read it afresh, and as the fitted model encodes it."""
    reading: dict[str, Any] = {**record.reading, "kind": record.kind}
    files = {name: reading.pop(name) for name in ("sheet", "header", "encoding") if name in reading}
    if (embed := aligned(embed, index_of(data), "embed")) is not None:
        reading["embed"] = embed
    elif reading.get("embed") == SUPPLIED:
        raise InputError("The model holds neither vectors nor a function; give embed again.")
    opened = as_fitted(record, embed)
    source = data if is_networkx(data) else open_source(data, **files)
    job = read(source, roles, **reading)
    return job, record.reader.encode(opened(job.source or source))


def same_rows(record: Clustering, data: Any, embed: Any = None) -> Job:
    job, encoded = _read(record, data, _for_new_rows(record.roles), embed)
    if record.roles.has_weight_arrays and encoded.n_rows == len(record.view.labels):
        job, encoded = _read(
            record,
            job.source if isinstance(data, str) and data == "-" else data,
            record.roles,
            embed,
        )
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
            return replace(job, data=encoded, reader=record.reader, is_restored=True)
        problem = "its values or their order differ"
    raise InputError(
        f"This is not the data that the model was fitted on: {problem}. "
        "For new rows use predict or refit."
    )


def refitted(
    record: Clustering,
    data: Any,
    k: Any,
    embed: Any = None,
    adapt: Callable[[Job], Job] = lambda job: job,
) -> tuple[Clustering, Job]:
    """A fresh fit whose clusters, or segments, take the numbers and names of those they match."""
    roles = _for_new_rows(record.roles)
    job, encoded = _read(record, data, roles, embed)
    job = adapt(job)
    ks = None if isinstance(k, str) and k == "auto" else Request.of(record.k if k is None else k).ks
    request = replace(record.request, ks=ks, max_k=None if ks else record.request.max_k)
    new = replace(fit(job, request, roles), reading=record.reading)
    old = [view for view in record.views if view.level.k == record.k_of_segments]
    if not (old and new.k_of_segments):
        view, notes = _matched(new, record.view, job, encoded)
        return replace(new.showing(view), notes=(*new.notes, *notes)), job
    view, notes = _matched(with_level(new, job, record.k_of_segments), old[0], job, encoded)
    return replace(new.with_segments(view), notes=(*new.notes, *map(of_segments, notes))), job


def _matched(
    new: Clustering, old: LevelView, job: Job, encoded: Any
) -> tuple[LevelView, list[str]]:
    """The new headline under the old numbers and names, and notes on what changed."""
    ((before, _),) = assign([old.level], encoded)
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
    return replace(view, names=names), _changes(ancestors, overlap, old.level.k)


def _numbers(ancestors: Ints) -> Ints:
    """Each cluster takes its ancestor's number where that leaves no gap, and else a free one."""
    keeps = (ancestors >= 0) & (ancestors < len(ancestors))
    numbers = ancestors.copy()
    numbers[~keeps] = np.setdiff1d(np.arange(len(ancestors)), ancestors[keeps])
    return numbers


def _renumbered(record: Clustering, numbers: Ints, job: Job) -> LevelView:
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
