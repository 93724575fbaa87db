"""The plain data behind `to_dict`, result.json, the terminal text and the report."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

import clusterjury
from clusterjury.data.schema import Schema
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.stability import Grade
from clusterjury.records.clustering import Clustering, LevelView, Totals
from clusterjury.records.profiles import Profile
from clusterjury.report.naming import figure, word_order
from clusterjury.report.text import plain_data
from clusterjury.report.wording import Summary, close_call, headline, of_segments
from clusterjury.selection.assessment import is_pinned

OF_A_LEVEL = (
    "k",
    "method",
    "sizes",
    "stability",
    "code_length",
    "clusters",
    "columns",
    "profile",
    "described",
    "evidence",
    "guarantee",
    "gains",
)
"""The entries that `segments` has too."""


def summarize(record: Clustering, evidence: Evidence, names: Sequence[str]) -> Summary:
    view = record.view
    clusters, totals = describe_clusters(view, evidence, names), view.totals or _totals(view)
    summary: Summary = {
        "version": clusterjury.__version__,
        "kind": record.kind,
        "verdict": record.verdict,
        "k": record.k,
        "headline": _headline(record, evidence) + close_call(record.chance_of_clusters),
        "chance_of_clusters": record.chance_of_clusters,
        "reason": record.reason,
        "method": view.level.method,
        "n_rows": totals.rows.sum() + totals.unassigned,
        "unassigned": totals.unassigned,
        "sizes": [cluster["size"] for cluster in clusters],
        "stability": [cluster["stability"] for cluster in clusters],
        "code_length": view.code_length,
        "clusters": clusters,
        **_columns(record),
        "profile": comparison(view.profile),
        "described": comparison(view.described),
        "evidence": evidence.to_dict(),
        "guarantee": view.guarantee and asdict(view.guarantee) | {"sentence": str(view.guarantee)},
        "gains": gains(view, names),
        "column_bounds": [asdict(column) for column in record.column_bounds],
        "segments": None,
        "levels": record.ks,
        "candidates": [asdict(candidate) for candidate in record.candidates],
        "notes": (*record.notes, *view.edits),
        "seed": record.request.seed,
    }
    if record.verdict == "none" and record.k > 1:
        summary["evidence"]["sentences"] = list(map(of_segments, evidence.sentences))
    return plain_data(summary)


def _headline(record: Clustering, evidence: Evidence) -> str:
    request, k = record.request, record.k
    if len(request.ks or ()) == 1:
        origin = "asked"
    elif record.view.edits or k != record.chosen_k:
        origin = "view"
    else:
        is_limited = record.verdict == "separated" and is_pinned(request, k) and evidence.wavers
        origin = "asked" if is_limited else "chosen"
    return headline(record.verdict, k, origin, record.chosen_k)


def _totals(view: LevelView) -> Totals:
    k, shifted = view.level.k, view.labels.astype(np.intp) + 1
    rows = np.bincount(shifted, minlength=k + 1)
    return Totals(
        rows[1:], view.sizes, np.bincount(shifted, view.confidence, k + 1)[1:], int(rows[0])
    )


def describe_clusters(view: LevelView, evidence: Evidence, names: Sequence[str]) -> list[Summary]:
    k, totals = view.level.k, view.totals or _totals(view)
    rows, confidence = totals.rows, totals.confidence / np.maximum(totals.rows, 1)
    stability = np.append(evidence.stability.jaccard, np.full(k, np.nan))  # An empty one has none.
    return [
        {
            "cluster": cluster,
            "name": names[cluster],
            "size": rows[cluster],
            "share": totals.weights[cluster] / totals.weights.sum(),
            "confidence": confidence[cluster],
            "stability": stability[cluster],
            **dict(zip(Grade._fields, evidence.grade(cluster) or (None,) * 3, strict=True)),
            "example": view.examples[cluster] if view.examples else None,
            "traits": traits(view.profile, cluster),
            "words": _words(view, cluster),
        }
        for cluster in range(k)
    ]


def traits(profile: Profile | None, cluster: int) -> list[Summary]:
    if profile is None:
        return []
    found = []
    for index in profile.traits(cluster):
        feature = profile.features[index]
        value, elsewhere = profile.values[cluster, index], profile.elsewhere[cluster, index]
        found.append(
            {
                "column": feature.column,
                "level": feature.level,
                "value": value,
                "elsewhere": elsewhere,
                "effect": profile.effects[cluster, index],
                "shown": [figure(feature, value), figure(feature, elsewhere)],
            }
        )
    return found


def _words(view: LevelView, cluster: int) -> list[Summary]:
    if not view.topics:
        return []
    topic = view.topics[cluster]
    return [
        {"word": topic.words[i], "share": topic.shares[i], "elsewhere": topic.elsewhere[i]}
        for i in word_order(topic)
    ]


def comparison(profile: Profile | None) -> list[Summary]:
    """One entry for each mean or share, with its figure in every cluster."""
    if profile is None:
        return []
    return [
        {
            "column": feature.column,
            "level": feature.level,
            "overall": feature.overall,
            "values": values,
            "effects": effects,
            "shown": [figure(feature, value) for value in (feature.overall, *values)],
        }
        for feature, values, effects in zip(
            profile.features, profile.values.T.tolist(), profile.effects.T.tolist(), strict=True
        )
    ]


def gains(view: LevelView, names: Sequence[str]) -> list[Summary]:
    """For the target's mean, or each of its answers, the clusters from high to low."""
    return [
        {
            "column": each.feature.column,
            "level": each.feature.level,
            "overall": each.feature.overall,
            "shown": [figure(each.feature, x) for x in (each.feature.overall, *each.values)],
            "clusters": [
                {
                    "cluster": at,
                    "name": names[at],
                    "base": each.bases[at],
                    "value": each.values[at],
                    "lift": each.values[at] / each.feature.overall
                    if each.cumulative[at] >= 0
                    else None,
                    "cumulative_share": share,
                    "cumulative_gain": each.cumulative[at],
                }
                for at, share in zip(
                    each.order.tolist(), each.shares[each.order].cumsum(), strict=True
                )
            ],
        }
        for each in view.gains
    ]


def _columns(record: Clustering) -> dict[str, Any]:
    """The columns used, those that matter most first, and those set aside."""
    schema, savings = getattr(record.reader, "schema", None), record.view.savings
    if not isinstance(schema, Schema):
        return {"columns": [], "set_aside": {}}
    ranks = {name: rank for rank, name in enumerate(savings) if savings[name]}
    used = sorted(schema.columns, key=lambda column: ranks.get(column.name, len(savings)))
    columns = [{"name": c.name, "type": c.type, "relevance": savings.get(c.name)} for c in used]
    return {"columns": columns, "set_aside": schema.set_aside}
