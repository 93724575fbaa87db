"""Find the mixtures of every size for a table, on a bounded sample of a large one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clusterjury.data.cells import quoted
from clusterjury.data.table import Table
from clusterjury.models.mixture.design import Design, design_of, log_jacobian
from clusterjury.models.mixture.em import Form, labels_of, transfer
from clusterjury.models.mixture.encoding import Encoding
from clusterjury.models.mixture.maximization import SHARED
from clusterjury.models.mixture.search import (
    EVERY_K,
    MAX_COMPONENTS,
    Chain,
    Scored,
    best_at_each_k,
    default_forms,
    grown,
)
from clusterjury.runtime.arrays import Bools
from clusterjury.runtime.seeds import generator
from clusterjury.runtime.tasks import parallel_map
from clusterjury.selection.classes.dependence import echoes, links_of, related
from clusterjury.selection.classes.reading import reading_of, straightened
from clusterjury.selection.request import Request

SEARCH_ROWS, WIDER_ROWS = 6000, 60_000
SMALL_CELLS = 20_000  # Smaller tables have more rival optima, and restarts on them are cheap.


@dataclass(frozen=True, eq=False)
class Components:
    design: Design
    """The rows that `found` was fitted to."""
    found: dict[int, Scored]
    """The best mixture at each k."""
    tried: tuple[Scored, ...]

    @property
    def finest(self) -> Scored:
        return min(self.found.values(), key=lambda scored: scored.cost)


def sample_of(table: Table, n_rows: int, seed: int) -> Table:
    """About `n_rows` distinct rows, each observation kept with the same chance."""
    if table.n_rows <= n_rows:
        return table
    counts = np.ceil(table.frequencies).astype(np.int64)
    kept = generator(seed, "sample", n_rows).binomial(counts, n_rows / table.n_rows)
    return table.reweighted(table.weights * kept / counts).take(np.flatnonzero(kept))


def _read_columns(sample: Table) -> tuple[Encoding, Bools, dict[str, str]]:
    """The encoding without echoes, which of its columns are related, and what each echo repeats."""
    encoding = reading_of(sample)
    links = links_of(design_of(sample, encoding))
    repeats = echoes(links)
    coded = tuple(each for index, each in enumerate(encoding.coded) if index not in repeats)
    names = {encoding.names[child]: encoding.names[parent] for child, parent in repeats.items()}
    return replace(encoding, coded=coded), np.delete(related(links), list(repeats)), names


def _chains(design: Design, linked: Bools, request: Request) -> list[Chain]:
    forms = default_forms(design)
    if 2 <= linked.sum() <= len(linked) / 2:
        # Among many irrelevant columns, EM finds the groups only if it starts without those.
        forms.append(replace(forms[0], families=np.where(linked, forms[0].families, SHARED)))
    restarts = request.budget(int(np.clip(SMALL_CELLS // (design.n_rows * len(linked)), 1, 4)))
    return [Chain(design, form, request.seed, restarts=restarts) for form in forms]


def _find(chains: list[Chain], request: Request) -> Components:
    # The verdict needs a fair look at the rows, however few clusters were asked for.
    limit = max(request.ks[-1] if request.ks else request.max_k or MAX_COMPONENTS, EVERY_K)
    grown(chains, max(request.min_k, 2), limit)
    tried = tuple(scored for chain in chains for scored in chain.found.values())
    return Components(chains[0].design, best_at_each_k(chains), tried)


def _taught(chains: list[Chain], known: Components) -> list[Chain]:
    """Start chains from the partitions that another reading of the same rows gave."""

    def teach(chain: Chain) -> None:
        for scored in known.found.values():
            alike = scored.fit.form.covariance == chain.form.covariance
            if scored.fit.k > 1 and (alike or scored is known.finest):
                chain.adopt(labels_of(known.design, scored.fit))

    parallel_map(teach, chains)
    return chains


def _look_closer(components: Components, wider: Design, seed: int) -> Components:
    """Refit on more rows, and split further where they now show small or faint groups."""
    finest = components.finest.fit
    chain = Chain(wider, Form.free(wider.layout, finest.form.covariance), seed, restarts=0)
    for k, scored in components.found.items():
        if k > 1:
            chain.offer(transfer(wider, scored.fit, chain.tolerance, 10))
    k = chain.best.fit.k
    while k == chain.best.fit.k < finest.k + EVERY_K // 2:
        chain.grow(k)
        k += 1
    return Components(wider, best_at_each_k([chain]), tuple(chain.found.values()))


def _cost_in_own_units(sample: Table, components: Components) -> float:
    design = components.design
    precision = design.weights @ ~np.isnan(design.numbers) @ np.log(design.layout.steps)
    stretch = sample.weights @ log_jacobian(sample, design.layout.encoding)
    return float(components.finest.cost + precision - stretch)


def components_of(table: Table, request: Request) -> tuple[Components, list[str]]:
    """The mixtures, and notes on how the columns were read."""
    sample = sample_of(table, request.budget(SEARCH_ROWS), request.seed)
    encoding, linked, repeats = _read_columns(sample)
    components = _find(_chains(design_of(sample, encoding), linked, request), request)
    if 1 < components.finest.fit.k <= EVERY_K:
        # A column may look skewed only because it holds groups, or the reverse.
        labels = labels_of(components.design, components.finest.fit)
        measures = tuple(straightened(sample, each.name, labels) for each in encoding.measures)
        if [each.bend for each in measures] != [each.bend for each in encoding.measures]:
            design = design_of(sample, replace(encoding, measures=measures))
            rival = _find(_taught(_chains(design, linked, request), components), request)
            components = min(components, rival, key=partial(_cost_in_own_units, sample))
    if sample is not table and components.finest.fit.k <= EVERY_K:
        wider = sample_of(table, request.budget(WIDER_ROWS), request.seed)
        encoding = components.design.layout.encoding
        components = _look_closer(components, design_of(wider, encoding), request.seed)
    notes = [
        f"{quoted(a)} repeats {quoted(b)}, so the two count as one." for a, b in repeats.items()
    ]
    return components, notes
