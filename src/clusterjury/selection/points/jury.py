"""Weigh valleys against components, and both against one population."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from clusterjury.criteria.partitions import contingency
from clusterjury.models.mixture.search import EVERY_K, MAX_COMPONENTS
from clusterjury.models.shapes.regions import DOUBT
from clusterjury.models.shapes.views import MANY_AXES, View
from clusterjury.runtime.errors import InputError
from clusterjury.selection.outcome import Candidate
from clusterjury.selection.points import by_valleys
from clusterjury.selection.points.by_components import Mixtures
from clusterjury.selection.points.forced import ROW_LIMITS
from clusterjury.selection.points.links import CLEAR, DECISIVE, GAP
from clusterjury.selection.points.proposal import Proposal
from clusterjury.selection.points.sweeps import fit_mixtures
from clusterjury.selection.request import Request

Outcome = TypeVar("Outcome")

MARGIN = 1.25
"""How much more support a challenger needs than the proposal that it would replace."""
NESTED = 0.9
COMPACT = 0.7
"""Merged components count as clusters if this share of the rows lies in one of each."""
STARK = 0.5
"""The nats a row at which a branching mixture is believed even without valleys."""


@dataclass
class Hearing:
    """Everything that was tried on one set of columns."""

    view: View
    valleys: Proposal | None = None
    pieces: int = 1
    """The most parts that the graph was cut into, before any valley was tested."""
    mixtures: Mixtures | None = None
    curved: bool = False
    """Wide gaps divide shapes that Gaussians could only tile, so none were fitted."""
    winner: Proposal | None = None
    losers: list[tuple[Proposal, str]] = field(default_factory=list)
    failures: list[Candidate] = field(default_factory=list)

    @property
    def k(self) -> int:
        return self.winner.k if self.winner else 1

    def attempt(self, method: str, work: Callable[[], Outcome]) -> Outcome | None:
        """One failing candidate does not end the run."""
        try:
            return work()
        except InputError:
            raise
        except (ArithmeticError, RuntimeError, ValueError) as error:
            self.failures.append(Candidate(method, 0, note=f"Failed: {error}"))
            return None

    def rule(self, proposal: Proposal, objection: str, advantage: str = "") -> None:
        """With no objection the proposal takes the lead, for the reason in `advantage`."""
        if proposal.k == 1:
            self.losers.append((proposal, "It finds one group."))
        elif objection:
            self.losers.append((proposal, objection))
        else:
            if self.winner:
                self.losers.append((self.winner, advantage))
            self.winner = proposal

    def cuts_across(self, proposal: Proposal) -> bool:
        """Whether its clusters straddle the borders that the leader has shown."""
        if self.winner is None:
            return False
        table = contingency(proposal.labels, self.winner.labels)
        return bool(table.max(axis=1).sum() < NESTED * table.sum())


def _hear_valleys(hearing: Hearing, views: list[View], request: Request) -> None:
    def challenge(method: str, work: Callable[[], Proposal]) -> None:
        if (proposal := hearing.attempt(method, work)) is None:
            return
        hearing.pieces = max(hearing.pieces, int(proposal.scores["pieces"]))
        held, support = hearing.valleys, proposal.scores["support"]
        stronger = held is None or support > MARGIN * held.scores["support"]
        if held and held.k == 1 and held.view is proposal.view:
            stronger = support > DOUBT
        elif held and held.k > 1 and held.view is not proposal.view:
            # A distorted scale shows more valleys, but fainter ones.
            ratio = support / max(held.scores["support"], 1e-9)
            stronger = ratio > 0.6 and ratio * (held.k - 1) > MARGIN * (proposal.k - 1)
        hearing.valleys = proposal if stronger else held
        weaker = "Another partition has valleys at least about as strong."
        hearing.rule(proposal, "" if stronger else weaker, "Another has stronger valleys.")

    for view in views:
        challenge("density", partial(by_valleys.by_linkage, view, request.seed))
    held = hearing.valleys
    # With many axes these methods draw ragged borders, along which the test is not valid.
    if held is None or held.view.space.n_axes >= MANY_AXES:
        return
    if held.k == 1:
        # A border that nearly passed may have been drawn a little beside its valley.
        if held.scores["near_misses"] and request.effort != "low":
            challenge(
                "spanning_tree", partial(by_valleys.by_spanning_tree, held.view, 2, request.seed)
            )
        return
    if held.scores["weakest_valley"] >= by_valleys.CONVINCING:
        hearing.curved = request.effort != "high" and by_valleys.is_curved(held)
        return
    arguments = (held.view, held.k + 2, request.seed)
    if request.effort != "low":
        challenge("spanning_tree", partial(by_valleys.by_spanning_tree, *arguments))
    means = held.view.metric == "euclidean"
    if request.effort != "low" and means:
        challenge("kmeans", partial(by_valleys.by_kmeans, *arguments))
    if request.effort == "high":
        challenge("spectral", partial(by_valleys.by_spectrum, *arguments))
        if means and len(held.view.points) <= ROW_LIMITS["ward"]:
            challenge("ward", partial(by_valleys.by_ward, *arguments))


def _objection_to_merged(hearing: Hearing, mixtures: Mixtures, proposal: Proposal) -> str:
    tiling, leader = mixtures.is_tiling, hearing.winner

    def exact() -> bool:
        whole = not tiling and (proposal.k == mixtures.best.k or bool(mixtures.faint))
        return whole and mixtures.is_gaussian and mixtures.rival[1] > 0

    weakest = leader.scores.get("weakest_valley", CLEAR) if leader else CLEAR
    if proposal.k == hearing.k - 1 and weakest < CLEAR and exact():
        return ""
    if proposal.k < hearing.k or (hearing.cuts_across(proposal) and not exact()):
        return "It misses borders that valleys show."
    axes = proposal.view.space.n_axes
    # Along few axes, valleys miss few clusters, and components are more often tiles.
    compact = COMPACT if axes >= MANY_AXES else (1 + COMPACT) / 2
    if tiling and (proposal.k == hearing.k or proposal.scores["in_main_components"] < compact):
        return "Its components only tile shapes that are not Gaussian."
    if proposal.k == hearing.k and mixtures.best.k > proposal.k:
        return "Valleys show as many groups, with no need for them to be Gaussian."
    if proposal.k > max(EVERY_K, 1.3 * hearing.k + 2) and (tiling or not mixtures.is_gaussian):
        return "It splits groups that are not Gaussian into many parts."
    gain = proposal.scores.get("least_gain", np.inf)
    # Skewed columns can favour one population over plainly distinct groups.
    evident = gain > DECISIVE + axes and (axes >= MANY_AXES or not tiling)
    if evident or (leader and not tiling) or mixtures.rival[1] > 0:
        return ""
    return f"It explains the rows no better than {mixtures.rival[0]}."


def _has_better_valleys(hearing: Hearing, merged: Proposal) -> bool:
    """Linkage looks for narrow places, and so misses a shallow valley that is long."""
    if merged.k == 1:
        return False
    gap, gain = merged.scores["least_separation"], merged.scores.get("least_gain", 0)
    # With few rows a graph cannot prove a gap that a straight line across it can.
    if hearing.winner is None and gap > GAP and gain > 3 * CLEAR:
        return True
    tested = by_valleys.of_pieces("mixture", merged.view, merged.labels, 0)
    held = hearing.valleys.scores["support"] if hearing.valleys else 0
    sound = tested.k == merged.k and tested.scores["weakest_valley"] > CLEAR
    return sound and tested.scores["support"] > MARGIN * held


def _hear_components(hearing: Hearing, request: Request, *, coarse: bool) -> None:
    view = hearing.winner.view if hearing.winner else hearing.view
    # Regions that barely passed would only lead the search astray.
    sound = hearing.winner if hearing.winner and hearing.winner.scores["support"] > CLEAR else None
    regions = sound.labels if sound else np.zeros(len(view.points), np.int64)
    mixtures = hearing.mixtures = fit_mixtures(view, regions, hearing.pieces, request)
    if mixtures.best.k == 1:
        return
    finer = "A mixture keeps its borders, and gives each row a chance or finds more groups."
    merged, many = mixtures.merged(strict=mixtures.is_tiling), view.space.n_axes >= MANY_AXES
    doubted = mixtures.is_tiling or _objection_to_merged(hearing, mixtures, merged)
    if coarse and many and doubted and (distinct := mixtures.finest_distinct(above=hearing.k)):
        objection = "It misses borders that others show." if hearing.cuts_across(distinct) else ""
        hearing.rule(distinct, objection, finer)
    objection = _objection_to_merged(hearing, mixtures, merged)
    if objection and not many and _has_better_valleys(hearing, merged):
        objection, finer = "", "Merged components follow stronger valleys."
    hearing.rule(merged, objection, finer)
    if hearing.winner or not coarse:
        return
    if many and (halves := mixtures.halved()):
        hearing.rule(halves, "")
    elif mixtures.branches and mixtures.rival[1] > STARK * len(mixtures.rows):
        hearing.rule(mixtures.merged(strict=False), "")


def hear(views: list[View], request: Request, *, coarse: bool = True) -> Hearing:
    """`views` read the same columns under different scales.

    `coarse` admits mixtures with too few components to fit, which would cut a curve into parts.
    """
    hearing = Hearing(views[0])
    _hear_valleys(hearing, views, request)
    if hearing.curved or views[0].metric != "euclidean" or hearing.k > MAX_COMPONENTS / 2:
        return hearing
    if np.ptp(views[0].smooth_points, axis=0).all():
        hearing.attempt("mixture", lambda: _hear_components(hearing, request, coarse=coarse))
    return hearing
