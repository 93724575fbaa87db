"""What can be read off a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterjury.api.drift import outlyingness
from clusterjury.api.fitting import evidence_for
from clusterjury.api.job import Job
from clusterjury.api.showing import names_of, profiled, with_gains
from clusterjury.criteria.bounds import Guarantee
from clusterjury.evidence.certificates import ColumnBound
from clusterjury.evidence.record import Evidence
from clusterjury.evidence.stability import Stability
from clusterjury.records.archive import distrusting
from clusterjury.records.clustering import Clustering, LevelView
from clusterjury.records.topics import Topic
from clusterjury.runtime.arrays import Floats, Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.outcome import Candidate, Verdict


def _frozen(array: Floats, dtype: type) -> Floats:
    copy: Floats = array.astype(dtype)
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True, eq=False, repr=False)
class Figures:
    record: Clustering
    job: Job | None = None

    @property
    def k(self) -> int:
        return self.record.k

    @cached_property
    def labels(self) -> Ints:
        """In input order; -1 only for a row that holds no usable value, or is set apart."""
        return _frozen(self._assigned[0], np.int64)

    @cached_property
    def confidence(self) -> Floats:
        """Each row's estimated chance of being in the right cluster."""
        return _frozen(self._assigned[1], np.float64)

    @cached_property
    def outlyingness(self) -> Floats:
        """For each row, the share of the rows that are less unusual. NaN where the label is -1."""
        return _frozen(outlyingness(self.record, self._strangeness()), np.float64)

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def chance_of_clusters(self) -> float | None:
        """The jury's, from 0 to 1. None where it did not sit, as with `target` or too few rows."""
        return self.record.chance_of_clusters

    @property
    def reason(self) -> str:
        """Why this verdict and this k."""
        return self.record.reason

    @property
    def code_length(self) -> float:
        """Bits for the data and the labels, under a model fitted within each cluster."""
        return self.record.view.code_length

    @cached_property
    def evidence(self) -> Evidence:
        """How far these clusters can be trusted. Other levels than the headline work it out now."""
        view = self.record.view
        if view.evidence is not None:
            return view.evidence
        if self.job is None:
            return Evidence(Stability.unmeasured(self.k, len(view.labels)))
        with running():
            return evidence_for(self.job, view, self.record.request)

    @cached_property
    def stability(self) -> Floats:
        """Each cluster's mean Jaccard overlap with its refits; NaN if there is one cluster."""
        return _frozen(self.evidence.stability.jaccard, np.float64)

    @cached_property
    def row_stability(self) -> Floats:
        """The share of refits in which each row stays with its cluster."""
        self._check_whole()
        return _frozen(self.evidence.stability.rows, np.float64)

    @property
    def guarantee(self) -> Guarantee | None:
        """With `target`: the bound on the error of predicting it from the cluster, in full."""
        return self.record.view.guarantee

    @property
    def bound(self) -> float | None:
        """With `target`: a 95% bound on the error that `guarantee.measure` names."""
        return None if self.guarantee is None else self.guarantee.bound

    @property
    def column_bounds(self) -> tuple[ColumnBound, ...]:
        """With `target`: the columns, ranked by the bound on predicting it from each alone."""
        return self.record.column_bounds

    @property
    def relevance(self) -> dict[str, float]:
        """Bits a row that knowing the cluster saves on each column; 0 where it does not matter."""
        return dict(self.record.view.savings)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """Every method and k tried, with its scores."""
        return self.record.candidates

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.record.notes, *self.record.view.edits)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each cluster's name: the one given to `rename`, or else what most sets it apart."""
        return names_of(self._profiled, self.job)

    @property
    def topics(self) -> tuple[Topic, ...]:
        """For documents and counts, each cluster's telling words."""
        return self._profiled.topics

    @property
    def levels(self) -> tuple[int, ...]:
        """The numbers of clusters that `at` has ready, from coarse to fine."""
        return self.record.ks

    @contextmanager
    def _running(self) -> Iterator[None]:
        with running(), distrusting(self.job is None):
            yield

    @cached_property
    def _profiled(self) -> LevelView:
        with running():
            view, job, seed = self.record.view, self.job, self.record.request.seed
            return view if job is None else with_gains(profiled(view, job), job, seed)

    @cached_property
    def _assigned(self) -> tuple[Ints, Floats]:
        self._check_whole()
        return self.record.view.labels, self.record.view.confidence

    def _strangeness(self) -> Floats:
        self._check_whole()
        return self.record.strangeness

    def _check_whole(self) -> None:
        if self.record.is_sampled:
            raise InputError(
                "The data was read in parts, so this figure is not kept for each row; use predict."
            )
