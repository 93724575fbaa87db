"""Put generated tables before the jury, and keep what the judge will learn from."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import NamedTuple

import joblib
import numpy as np

from clusterjury.api.kinds import prepare
from clusterjury.criteria.partitions import adjusted_rand, mismatch
from clusterjury.data.roles import Roles
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import running
from clusterjury.selection.confidence import Doubts
from clusterjury.selection.graphs import graph_jury
from clusterjury.selection.judge import Case
from clusterjury.selection.jury import Jury
from clusterjury.selection.request import Request
from clusterjury.selection.tables import Search
from clusterjury.selection.topics import topic_jury
from training.relations import draw_nested, draw_one_population, draw_relation, draw_scarce
from training.tables import draw_close_call, draw_table

BATCH = 250
DRAWS = {
    "": draw_table,
    "o": draw_close_call,
    "p": draw_one_population,
    "r": draw_relation,
    "n": draw_nested,
    "s": draw_scarce,
}
"""By the letter that starts a batch's name."""
MOST_CASES = {"o": 750, "p": 250, "r": 1000, "n": 250, "s": 250}
JURIES = {"table": Jury.of, "text": topic_jury, "counts": topic_jury, "graph": graph_jury}


class Example(NamedTuple):
    family: str
    case: Case
    ks: np.ndarray
    true_k: int
    quality: np.ndarray
    """Each candidate's adjusted Rand index with the groups that were drawn."""


def rows_behind(job, sample):
    """For each of the sample's points, a row of the input. Copies of a row may differ in group."""
    order, counts = np.argsort(job.place, kind="stable"), np.bincount(job.place)
    copy = np.random.default_rng(0).integers(counts[sample.rows])
    return job.kept[order[(np.cumsum(counts) - counts)[sample.rows] + copy]]


def example_of(family, data, labels, kind="table"):
    with running(1):
        job = prepare(data, Roles.of(), kind)
        jury = JURIES[kind](job.rows, Request())
        if not jury.can_judge:
            return None
        scores = {name: values.astype(np.float32) for name, values in jury.scores.items()}
        case = jury.case._replace(scores=scores, rand=jury.case.rand.astype(np.float16))
    truth = labels[rows_behind(job, jury.sample)]
    known = truth >= 0
    quality = [adjusted_rand(truth[known], each.labels[known]) for each in jury.proposals]
    return Example(family, case, jury.ks, len(np.unique(truth[known])), np.array(quality))


def _make_batch(path):
    examples, draw = [], DRAWS[letter := path.stem.rstrip("0123456789")]
    for index in range(start := int(path.stem.removeprefix(letter)), start + BATCH):
        try:
            examples.append(example_of(*draw(index)))
        except InputError:  # Nothing usable was drawn.
            continue
    joblib.dump([each for each in examples if each], path.with_suffix(".part"))
    path.with_suffix(".part").rename(path)
    print(f"scored {path.name}", flush=True)


def examples_in(folder, count, workers=None):
    """Those of the first `count` tables, and of documents, counts and graphs.

    Batches that are already in the folder are kept.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{start}.batch" for start in range(0, count, BATCH)]
    for letter, most in MOST_CASES.items():
        paths += [folder / f"{letter}{at}.batch" for at in range(0, min(count // 4, most), BATCH)]
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        list(pool.map(_make_batch, [path for path in paths if not path.exists()]))
    return [each for path in paths for each in joblib.load(path)]


def _level_accuracy(index):
    """At the true k, whether or not the jury sees clusters."""
    _, frame, labels = draw_table(index, seed=2)
    k = len(np.unique(labels[labels >= 0]))
    with running(1), suppress(InputError):
        job = prepare(frame, Roles.of(), "table") if k > 1 else None
        search = job and Search(Jury.of(job.rows, Request()), Request())
        if search and (found := search.outcome(k)):
            level, sample = search.uncalibrated(*found), search.jury.sample
            truth, own = labels[rows_behind(job, sample)], level.labels(job.rows.take(sample.rows))
            wrong = mismatch(own[truth >= 0], truth[truth >= 0])
            return np.r_[Doubts.of(level, *found).features, 1 - wrong]
    return None


def level_accuracies(count, workers=None):
    """[level, feature], and the share of each level's labels that are right."""
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        rows = [
            row for row in pool.map(_level_accuracy, range(count), chunksize=50) if row is not None
        ]
    return np.array(rows)[:, :-1], np.array(rows)[:, -1]
