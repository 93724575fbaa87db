"""What every diagnostic starts from: the data, a method to refit, and checked options."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from clusterjury.api.auditor import Subject
from clusterjury.data.roles import Roles
from clusterjury.data.table import Table
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.models.kmeans.fit import KMeansRefit
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError, whole_number
from clusterjury.runtime.seeds import derive
from clusterjury.runtime.tasks import running

_FEWEST_ROWS = 4


@dataclass(frozen=True, eq=False)
class Trial:
    subject: Subject
    clusterer: Any
    seed: int

    @cached_property
    def units(self) -> Units:
        return Units.of(self.subject.data)

    @property
    def table(self) -> Table:
        if not isinstance(self.subject.data, Table):
            raise InputError(f"This applies to tables, not to {self.subject.job.kind}.")
        return self.subject.data

    def numbers(self) -> Floats:
        if coded := self.table.schema.as_numbers.coded:
            raise InputError(f"This needs numbers, and {coded[0].name!r} is not; put it in ignore.")
        return self.subject.points

    @cached_property
    def given(self) -> Ints | None:
        """The user's labels, with noise as a last cluster."""
        if not self.subject.labelings:
            return None
        if len(self.subject.labelings) > 1:
            raise InputError("Give one labeling here; audit compares several.")
        labels, names = self.subject.labels(next(iter(self.subject.labelings)))
        return np.where(labels < 0, len(names), labels)

    @cached_property
    def labels(self) -> Ints:
        """The user's labels, or else the clusterer's on all rows."""
        if self.given is not None:
            return self.given
        return self.refit(self.units.weights, derive(self.seed, "whole"))

    @property
    def k(self) -> int | None:
        """If the clusterer was given as a number of clusters."""
        if not isinstance(self.clusterer, Real):
            return None
        if whole_number("k", self.clusterer) > self.subject.data.n_rows:
            raise InputError(f"k is above the {self.subject.data.n_rows} distinct rows; lower it.")
        return int(self.clusterer)  # type: ignore[call-overload]

    @cached_property
    def refit(self) -> Refit:
        if self.k is None:
            return self.subject.refit_of(self.clusterer, self.given)
        if not isinstance(self.subject.data, Table):
            raise InputError("A bare k means k-means, which needs a table; give a clusterer.")
        return KMeansRefit(self.subject.points, self.k)

    def method(self, points: Floats) -> Refit:
        """The same method on other points."""
        if self.k is not None:
            return KMeansRefit(points, self.k)
        from clusterjury.evidence.clusterers import ClustererRefit

        return ClustererRefit(self.clusterer, points, points)


@contextmanager
def trial(
    data: Any,
    clusterer: Any,
    labels: Any = None,
    *,
    rounds: int = 1,
    seed: int = 0,
    n_jobs: int | None = None,
    client: Any = None,
    kind: str | None = None,
    **roles: Any,
) -> Iterator[Trial]:
    whole_number("rounds", rounds)
    with running(n_jobs, client=client):
        roles.setdefault("outliers", "keep")  # A diagnostic is of the data as it was given.
        given = replace(Roles.of(data, **roles), as_typed=True)
        subject = Subject.of(data, labels, given, kind)
        opened = Trial(subject, clusterer, whole_number("seed", seed, least=0))
        if opened.units.total < _FEWEST_ROWS:
            raise InputError(f"There are too few usable rows; give {_FEWEST_ROWS} or more.")
        yield opened
