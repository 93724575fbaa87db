"""Topics in documents and count matrices, beside sib-clustering."""

import resource
import time
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy import sparse

import clusterjury as cj
from benchmarks.common import arguments, print_row, suite, timed
from benchmarks.tickets import faint_topics, tickets
from clusterjury.criteria import partitions
from clusterjury.data.counts import Counts
from clusterjury.data.documents import load_counts, load_documents
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.ensemble import topics
from clusterjury.ensemble.deliberation import deliberate
from clusterjury.ensemble.voting import Ballots, agreement, hbgf
from clusterjury.models.bottleneck.rows import SparseRows
from clusterjury.models.bottleneck.sequential import Starts
from clusterjury.models.bottleneck.topics import Corpus
from clusterjury.selection.request import Request
from clusterjury.selection.topics import select_topics

SEEDS = range(5)
FIELDS = {"20ng": ["subject", "body"], "bbc": ["text"], "r8": ["text"]}


def coded(labels):
    return np.unique(labels, return_inverse=True)[1]


def documents(data, name):
    frame = pl.read_ndjson(data / "text" / f"{name}.jsonl.gz")
    return frame.select(FIELDS[name]), coded(frame["label"].to_numpy())


def document_counts(data, name):
    frame, truth = documents(data, name)
    return load_documents(open_source(frame), Roles.of(text=frame.columns)).counts, truth


def matrix_counts(data, name):
    counts = load_counts(open_source(data / "counts" / f"{name}.npz"), Roles()).counts
    return counts, coded((data / "counts" / f"{name}.labels.txt").read_text().splitlines())


def scores(labels, truth):
    """One-to-one accuracy, purity, NMI and ARI. Unlabelled rows count as wrong."""
    known, padded = labels >= 0, labels + 1
    accuracy = (1 - partitions.mismatch(labels[known], truth[known])) * known.mean()
    purity = partitions.contingency(labels[known], truth[known]).max(axis=1).sum() / len(truth)
    measures = (partitions.normalized_information, partitions.adjusted_rand)
    return [accuracy, purity, *(measure(padded, truth) for measure in measures)]


def headline(counts, k, seed, effort="normal"):
    """The labels of `cluster`, without its evidence and profiles."""
    rows, _ = counts.take(np.flatnonzero(counts.usable)).distinct()
    selection = select_topics(rows, Request.of(k, seed=seed, effort=effort))
    level = next(level for level in selection.levels if level.k == selection.k)
    return np.where(counts.usable, level.proba(counts).argmax(axis=1), -1)


def table(load, data, names, *, told):
    print_row("data", "k", "accuracy", "purity", "NMI", "ARI", "lowest accuracy")
    means = []
    for name in names:
        counts, truth = load(data, name)
        found = [headline(counts, int(truth.max()) + 1 if told else None, seed) for seed in SEEDS]
        figures = np.array([scores(labels, truth) for labels in found])
        means.append(figures.mean(axis=0))
        ks = " ".join(str(labels.max() + 1) for labels in found)
        print_row(name, ks, *means[-1], figures[:, 0].min())
    print_row("mean", "", *np.mean(means, axis=0), "")


def stages(data):
    """What each stage adds, in CPU time on one thread, beside restarts given that time."""
    print_row("data", "stage", "accuracy", "NMI", "seconds", "restarts: accuracy", "NMI")
    suites = {"20ng": [document_counts(data, "20ng")]}
    suites["counts"] = [matrix_counts(data, name) for name in suite(data, "counts")]
    for name, sets in suites.items():
        runs = [stage_figures(*each, seed) for each in sets for seed in range(2)]
        for stage in runs[0]:
            print_row(name, stage, *np.mean([run[stage] for run in runs], axis=0))


def stage_figures(counts, truth, seed):
    kept = np.flatnonzero(counts.usable)
    distinct, place = counts.take(kept).distinct()
    plain, k, figures = Corpus.of(distinct), int(truth.max()) + 1, {}

    def spent(work):
        start = time.process_time()
        return work(), time.process_time() - start

    def quality(*labelings):
        return np.mean([scores(labels[place], truth[kept])[::2] for labels in labelings], axis=0)

    (corpus, (before, *_)), heard = spent(lambda: topics.hear(plain, k, seed, Starts(8, 8)))
    rows = topics.leaning(corpus.rows, before[0], k)
    after, talked = spent(lambda: deliberate(rows, before, seed))
    vote, voted = spent(lambda: hbgf(Ballots.of(before, rows.masses), k, seed))
    both, voted_again = spent(lambda: hbgf(Ballots.of(after, rows.masses), k, seed))
    whole, closed = spent(lambda: topics.conclude(rows, before, after, seed, 2).labels)
    whole_jury = topics.Procedure(Starts(8, 8))
    reviewed, total = spent(lambda: topics.convene(distinct, k, seed, whole_jury).labels)
    outcomes = {
        "one run": (before, heard / 8),
        "consensus alone": ([vote], heard + voted),
        "deliberation alone": (after, heard + talked),
        "both": ([both], heard + talked + voted_again),
        "both, with corrections and appeals": ([whole], heard + talked + closed),
        "and the review": ([reviewed], total),
    }
    most = round(8 * total / heard)
    restarts = before + [topics.juror(plain, k, seed, member)[0] for member in range(8, most)]
    for stage, (labelings, seconds) in outcomes.items():
        affordable = restarts[: round(8 * seconds / heard)]
        rivals = [topics.best_of(rows, affordable, k).labels] if len(affordable) > 1 else before
        figures[stage] = [*quality(*labelings), seconds, *quality(*rivals)]
    figures["agreement before, after"] = [agreement(before), agreement(after), 0, 0, 0]
    return figures


def peer_counts(texts):
    from sklearn.feature_extraction.text import CountVectorizer

    counts = CountVectorizer(stop_words="english", min_df=3, max_df=0.5).fit_transform(texts)
    return counts[np.flatnonzero(counts.getnnz(axis=1))], np.flatnonzero(counts.getnnz(axis=1))


def tfidf_sweep(texts):
    """The usual way to topics with k unknown: k-means on tf-idf for each k, by silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import silhouette_score

    points = TfidfVectorizer(stop_words="english", min_df=3, max_df=0.5).fit_transform(texts)
    fits = [KMeans(k, random_state=0).fit_predict(points) for k in range(2, 16)]
    return max(fits, key=partial(silhouette_score, points, sample_size=1000, random_state=0))


def spectral_coclustering(counts, k):
    from sklearn.cluster import SpectralCoclustering
    from sklearn.feature_extraction.text import TfidfTransformer

    points = TfidfTransformer().fit_transform(counts)
    return SpectralCoclustering(k, random_state=0).fit(points).row_labels_


def effort(data):
    """CPU seconds and scores with k given, without the evidence."""
    print_row("data", "effort", "seconds", "accuracy", "purity", "NMI", "ARI")
    drawn = [faint_topics(1000, 10, 0.11, seed) for seed in range(10, 20)]
    suites = {"faint topics": [(Counts.of_matrix(matrix), truth) for matrix, truth in drawn]}
    suites["20ng"] = [document_counts(data, "20ng")]
    for (name, sets), level in product(suites.items(), ("low", "normal", "high")):
        runs = []
        for counts, truth in sets:
            work = partial(headline, counts, int(truth.max()) + 1, 0, level)
            seconds, labels = timed(work, clock=time.process_time)
            runs.append([seconds, *scores(labels, truth)])
        print_row(name, level, *np.mean(runs, axis=0))


def speed(data):
    from sib import SIB

    frame, truth = documents(data, "20ng")
    counts, kept = peer_counts(frame["subject"] + "\n" + frame["body"])
    joint = sparse.csr_array(counts / counts.sum(axis=1))
    cj.Deliberation(2).fit(counts[:200]), cj.InformationBottleneck(2).fit(counts[:200])
    print_row("method", "seconds", "speed", "I(T; Y)", "accuracy")
    peer = None
    for model in (SIB(20, random_state=0), cj.InformationBottleneck(20), cj.Deliberation(20)):
        seconds, _ = timed(lambda model=model: model.fit(counts))
        peer, labels = peer or seconds, model.labels_.astype(int)
        kept_nats = partitions.table_information(
            SparseRows.of(joint).pooled(labels, 20).astype(float)
        )
        accuracy = scores(labels, truth[kept])[0]
        print_row(type(model).__name__, seconds, peer / seconds, kept_nats, accuracy)


def whole(data):
    """`cluster` from text, with its evidence. Run alone, for the memory to mean anything."""
    frame, truth = documents(data, "20ng")
    print_row("k given", "k", "seconds", "peak MB", "accuracy", "purity", "NMI", "ARI")
    for k in (20, None):
        seconds, result = timed(lambda k=k: cj.cluster(frame, k, text=frame.columns))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print_row(k, result.k, seconds, peak, *scores(result.labels, truth))
        del result


def support_tickets(_):
    print_row("tickets", "seconds", "headline", "best level", "its NMI")
    cj.cluster(tickets(300, 3)[0])
    for n_tickets in (10_000, 100_000):
        texts, truth = tickets(n_tickets, 200)
        seconds, result = timed(lambda texts=texts: cj.cluster(texts))
        nmi, best = max((scores(result.at(k).labels, truth)[2], k) for k in result.levels)
        print_row(n_tickets, seconds, result.k, best, nmi)


def tickets_peer(_):
    """One pass of one start. By default the peer makes ten starts of up to fifteen passes."""
    from sib import SIB

    texts, truth = tickets(100_000, 200)
    counts, kept = peer_counts(texts)
    seconds, model = timed(lambda: SIB(200, n_init=1, max_iter=1, random_state=0).fit(counts))
    print_row("SIB, one pass", seconds, scores(model.labels_.astype(int), truth[kept])[2])


def scaling(_):
    print_row("method", "seconds at 10,000", "at 100,000", "ratio")
    counts, _ = peer_counts(tickets(100_000, 20)[0])
    for model in (cj.InformationBottleneck(20, n_init=2), cj.CoClustering(20), cj.Deliberation(20)):
        model.fit(counts[:300])
        small, large = (timed(lambda n=n, m=model: m.fit(counts[:n]))[0] for n in (10_000, 100_000))
        print_row(type(model).__name__, small, large, large / small)


def embedded(data):
    """Headlines alone. It needs the embed extra."""
    frame, truth = documents(data, "bbc")
    titles = frame["text"].str.split("\n").list.first()
    print_row("embed", "k given", "k", "accuracy", "purity", "NMI", "ARI")
    for model in (None, "sentence-transformers/all-MiniLM-L6-v2"):
        for k in (5, None):
            result = cj.cluster(titles, k, embed=model)
            print_row(model, k, result.k, *scores(result.labels, truth))


PARTS = {
    "text": lambda data: table(document_counts, data, FIELDS, told=True),
    "text-open": lambda data: table(document_counts, data, ["bbc", "r8"], told=False),
    "counts": lambda data: table(matrix_counts, data, suite(data, "counts"), told=True),
    "counts-open": lambda data: table(matrix_counts, data, suite(data, "counts"), told=False),
    "stages": stages,
    "effort": effort,
    "speed": speed,
    "whole": whole,
    "tickets": support_tickets,
    "tickets-peer": tickets_peer,
    "scaling": scaling,
    "embedded": embedded,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
