"""Examine labelings of one data set, sharing the work that they have in common."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from clusterjury.api.fitting import select
from clusterjury.api.labelling import assign
from clusterjury.api.subject import Subject
from clusterjury.criteria.partitions import likeness
from clusterjury.data.table import Table
from clusterjury.evidence.certificates import UNCOVERED_WEIGHTS, DensityCertificate
from clusterjury.evidence.record import NOT_SEPARATED
from clusterjury.evidence.resampling import Refit, Units
from clusterjury.records.audit import POOR_RECOVERY, Finding
from clusterjury.runtime.arrays import Ints
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.seeds import generator
from clusterjury.selection import judging, structures
from clusterjury.selection.assessment import gather
from clusterjury.selection.judging import Surrogate
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from clusterjury.selection.within import Examination, mixture_within

ROUNDS = 10
_CLOSE_ENOUGH = 0.95
_TRIAL_ROWS = 10_000
_MOST_CLUSTERS = 50
"""Past this many, no search is made at the labels' own k and no trees are fitted within them."""


class Auditor:
    def __init__(self, subject: Subject, request: Request) -> None:
        self.subject, self.request, self.data = subject, request, subject.data
        self.account = subject.job.accountant(self.data)
        self.notes: dict[str, None] = {}
        self._searches: dict[int, list[Surrogate]] = {}

    @cached_property
    def search(self) -> Selection:
        """Only a search of its own can say whether the data holds any clusters."""
        return select(self.subject.job, self.request).with_all_levels()

    @cached_property
    def found(self) -> dict[int, Ints]:
        return self._labels_of(self.search)

    @cached_property
    def _single(self) -> float:
        return self.account(np.zeros(self.data.n_rows, np.intp))[0]

    def _agreement(self, groups: Ints) -> float | None:
        if not (self.search.offer and self.search.offer.agreement):
            return None
        labels = np.zeros(self.subject.job.rows.n_rows, np.intp)
        labels[self.subject.merged_place] = groups
        return self.search.offer.agreement(labels)

    def _labels_of(self, selection: Selection) -> dict[int, Ints]:
        applied = zip(selection.levels, assign(selection.levels, self.data), strict=True)
        return {level.k: labels.astype(np.intp) for level, (labels, _) in applied}

    def examine(self, name: str, clusterer: Any) -> Finding:
        labels, names = self.subject.labels(name)
        weights, seed, k = self.data.weights, self.request.seed, len(names)
        refit, surrogate, recovery = self._method(labels, clusterer)
        evidence = gather(self.data, labels, refit, self.request.budget(ROUNDS), seed, surrogate)
        plain_numbers = names == tuple(map(str, range(k)))
        is_poor = surrogate is not None and (recovery or 0) < POOR_RECOVERY
        evidence = replace(
            evidence, names=() if plain_numbers else names, surrogate_is_poor=is_poor
        )
        groups = np.where(labels < 0, k, labels)
        bits = self.account(groups)[0]
        saving = float((self._single - bits) / weights.sum())
        verdict, reason = judging.verdict_on(
            labels, weights, saving, evidence, self.search, self.found
        )
        if verdict == "separated" and evidence.wavers:
            verdict, reason = "overlapping", f"{reason} {NOT_SEPARATED}"
        enough = verdict != "too_little_data" and k > 1
        return Finding(
            name=name,
            clusters=names,
            sizes=np.bincount(groups, weights, k)[:k],
            noise=float(np.average(labels < 0, weights=weights)),
            verdict=verdict,
            reason=reason,
            code_length=bits,
            saving=saving,
            agreement=self._agreement(groups),
            recovery=recovery,
            evidence=evidence.for_rows(self.subject.place),
            structures=self._structures(groups) if enough else None,
            certificate=self._certificate(clusterer) if enough and clusterer is not None else None,
        )

    def _method(
        self, labels: Ints, clusterer: Any
    ) -> tuple[Refit | None, str | None, float | None]:
        """What to refit, its name if it is a surrogate, and how well it recovers the labels."""
        k, weights, seed = int(labels.max()) + 1, self.data.weights, self.request.seed
        refit = None if clusterer is None else self.subject.refit_of(clusterer, labels)
        if k < 2:
            return None, None, None
        if refit is not None:
            units = Units.of(self.data)
            (sample,) = units.disjoint(generator(seed, "trial"), min(units.total, _TRIAL_ROWS))
            return refit, None, likeness(labels, refit(sample, seed), weights)
        tried = [*judging.kmeans_surrogates(self.data, k, seed), *self._at(k, self.search)]
        # A stray label or two raises k, and a surrogate held to that k would cut a real cluster.
        tried += self._at(self.search.k, self.search) if self.search.k < k else []
        if not tried or judging.closest(tried, labels, weights)[1] < _CLOSE_ENOUGH:
            tried += self._searched_at(k)
        if not tried:
            return None, None, None
        best, recovery = judging.closest(tried, labels, weights)
        return best.refit, best.name, recovery

    def _at(self, k: int, selection: Selection) -> list[Surrogate]:
        found = self.found if selection is self.search else self._labels_of(selection)
        return [
            Surrogate(
                f"the {level.method} method at k = {k}", self.subject.widen(level.refit), found[k]
            )
            for level in selection.levels
            if level.k == k and level.refit is not None
        ]

    def _searched_at(self, k: int) -> list[Surrogate]:
        if k in self.found or k > _MOST_CLUSTERS:
            return []
        if k not in self._searches:
            try:
                selection = select(self.subject.job, replace(self.request, ks=(k,)))
            except InputError:  # The rows may not bear that many clusters.
                return []
            self._searches[k] = self._at(k, selection)
        return self._searches[k]

    def _structures(self, groups: Ints) -> structures.Structures | None:
        """Only where most columns are categories, since quartiles hide the shape of numbers."""
        if not isinstance(self.data, Table) or groups.max() > _MOST_CLUSTERS:
            return None
        schema = self.data.schema
        if not max(2, len(schema.numeric)) < len(schema.coded) <= structures.MAX_COLUMNS // 2:
            return None
        return structures.compare_structures(self.data, groups, self.request.seed)

    def _certificate(self, clusterer: Any) -> DensityCertificate | None:
        if not isinstance(self.data, Table):
            return None
        if self.data.has_sampling_weights:
            self.notes[UNCOVERED_WEIGHTS] = None
            return None
        # The labels have seen the test rows, so here they may not guide the fit.
        refit = self.subject.refit_of(clusterer)
        return Examination.of(self.data, mixture_within(refit), self.request.seed).density(0.05)
