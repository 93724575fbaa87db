"""The labelled public tables, in two halves: one to study, and one that is only ever scored."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import suite
from clusterjury.criteria.partitions import adjusted_rand

SUITES = ("measurements", "mixed and categorical", "shapes")
OLDER_SUITES = ("shapes", "measurements", "categorical", "mixed")


class RealTable(NamedTuple):
    suite: str
    path: Path

    @property
    def name(self):
        return self.path.stem

    @property
    def half(self):
        """By a hash of the family's name, so that related tables fall on one side."""
        own = re.sub("^(fcps|graves|sipu|wut|other|uci)_", "", self.name.lower())
        family = re.match("[0-9]*[a-z]+", own).group()
        return ("studied", "held out")[hashlib.sha256(family.encode()).digest()[0] % 2]

    def read(self):
        """The columns to cluster, and each reference labeling, with -1 for noise."""
        frame = pl.read_csv(self.path, infer_schema_length=None)
        if not self.suite.endswith("shapes"):
            classes = frame["label"].cast(pl.String).fill_null("").to_numpy().astype(str)
            return frame.drop("label"), [np.unique(classes, return_inverse=True)[1]]
        others = self.path.parent / "alt_labels" / self.path.name
        more = pl.read_csv(others).to_numpy().T if others.exists() else ()
        return frame.drop("label"), [each - 1 for each in (frame["label"].to_numpy(), *more)]


def real_tables(data):
    for name in SUITES:
        for folder in name.split(" and "):
            yield from (RealTable(name, p) for p in sorted(data.glob(f"tables/{folder}/*.csv")))
    for name in OLDER_SUITES:
        folder = data / ("numeric" if name in ("shapes", "measurements") else name)
        yield from (RealTable(f"older {name}", folder / f"{s}.csv") for s in suite(data, name))


def score(references, labels):
    """The best ARI against any reference, on the rows that it does not call noise."""
    return max(adjusted_rand(each[each >= 0], labels[each >= 0] + 1) for each in references)
