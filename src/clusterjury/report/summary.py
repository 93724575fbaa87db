"""The plain data behind `to_dict`, result.json, the terminal text and the report."""

from dataclasses import asdict
from typing import Any

import numpy as np

import clusterjury
from clusterjury.data.schema import Schema
from clusterjury.evidence.record import Evidence
from clusterjury.records.clustering import Clustering
from clusterjury.report.text import plain_data
from clusterjury.report.wording import Summary, headline


def summarize(record: Clustering, evidence: Evidence) -> Summary:
    view = record.view
    placed = view.labels >= 0
    labels = view.labels[placed]
    rows = np.bincount(labels, minlength=record.k)
    confidence = np.bincount(labels, view.confidence[placed], record.k) / np.maximum(rows, 1)
    clusters = [
        {
            "cluster": cluster,
            "size": rows[cluster],
            "share": view.sizes[cluster] / view.sizes.sum(),
            "confidence": confidence[cluster],
            "stability": evidence.stability.jaccard[cluster],
        }
        for cluster in range(record.k)
    ]
    summary = {
        "version": clusterjury.__version__,
        "kind": record.kind,
        "verdict": record.verdict,
        "k": record.k,
        "headline": headline({"k": record.k, "verdict": record.verdict}),
        "reason": record.reason,
        "method": view.level.method,
        "n_rows": len(view.labels),
        "unassigned": len(view.labels) - len(labels),
        "sizes": rows,
        "stability": evidence.stability.jaccard,
        "code_length": view.code_length,
        "clusters": clusters,
        **_columns(record),
        "evidence": evidence.to_dict(),
        "guarantee": view.guarantee and asdict(view.guarantee) | {"sentence": str(view.guarantee)},
        "column_bounds": [asdict(column) for column in record.column_bounds],
        "levels": [each.level.k for each in record.views],
        "candidates": [asdict(candidate) for candidate in record.candidates],
        "notes": record.notes,
        "seed": record.request.seed,
    }
    return plain_data(summary)


def _columns(record: Clustering) -> dict[str, Any]:
    """The columns used, those that matter most first, and those set aside."""
    schema, savings = getattr(record.reader, "schema", None), record.view.savings
    if not isinstance(schema, Schema):
        return {"columns": [], "set_aside": {}}
    used = sorted(schema.columns, key=lambda column: -savings.get(column.name, 0))
    columns = [{"name": c.name, "type": c.type, "relevance": savings.get(c.name)} for c in used]
    return {"columns": columns, "set_aside": schema.set_aside}
