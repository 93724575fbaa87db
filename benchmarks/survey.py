"""Survey statistics: agreement with StepMix, coverage of intervals and size of tests."""

import contextlib
import io
import warnings
from collections import defaultdict

import numpy as np
import polars as pl

from benchmarks.common import arguments, print_row, timed
from clusterjury.api.kinds.tables import prepare
from clusterjury.api.survey import survey, survey_of
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.models.mixture.design import plain_design
from clusterjury.models.survey import classes
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Request
from tests.naive.survey import MEANS, SLOPES, chances_of, closest, planted

ITEMS = [f"q{index}" for index in range(6)]


def peer(k, **options):
    from stepmix import StepMix

    settings = {"n_init": 24, "random_state": 0, "verbose": 0, "progress_bar": 0}
    return StepMix(n_components=k, **settings | options)


def fits(data):
    """The table of fits on three classic surveys, beside StepMix's."""
    print_row("data", "k", "log-likelihood", "StepMix", "BIC", "StepMix", "entropy", "StepMix")
    for name, k in (("carcinoma", 3), ("values", 2), ("gss82", 3)):
        frame = pl.read_csv(data / "categorical" / f"polca_{name}.csv")
        codes = frame.select(pl.all().rank("dense") - 1).to_numpy().astype(int)
        ours = survey(frame, k, bootstrap=0, types="category", n_jobs=1).record.fits[k - 1]
        theirs = peer(k, measurement="categorical", n_init=8, max_iter=3000).fit(codes)
        likelihood, entropy = theirs.score(codes) * len(codes), theirs.relative_entropy(codes)
        bics = (ours.bic, theirs.bic(codes))
        print_row(name, k, ours.log_likelihood, likelihood, *bics, ours.entropy, entropy)


def three_step(_):
    """The largest differences from StepMix's corrected estimates, on 2,000 made-up rows."""
    frame = planted(np.random.default_rng(0), 2000, 0.8)
    items = frame.select(ITEMS).to_numpy()
    ours = survey(frame, 3, covariates="x", outcomes="y", bootstrap=0, n_jobs=1)
    steps = {"measurement": "binary", "n_steps": 3, "assignment": "modal", "n_init": 4}
    newton = {"method": "newton-raphson", "intercept": True, "max_iter": 1, "lr": 1}
    logit = peer(3, structural="covariate", correction="ML", structural_params=newton, **steps)
    logit.fit(items, frame.select("x").to_numpy())
    distal = peer(3, structural="gaussian_unit", correction="BCH", **steps)
    distal.fit(items, frame.select("y").to_numpy())
    tables = ours.tables
    chances = tables["profiles"].filter(level="1")["value"].to_numpy().reshape(6, 3).T
    theirs = distal.get_parameters()
    order = closest(theirs["measurement"]["pis"], chances)
    slopes = logit.get_parameters()["structural"]["beta"][order]
    pairs = {
        "probabilities": (chances, theirs["measurement"]["pis"][order]),
        "covariate log odds": (tables["covariates"]["value"], slopes[1:] - slopes[0]),
        "outcome means": (tables["outcomes"]["value"], theirs["structural"]["means"][order]),
    }
    for name, (first, second) in pairs.items():
        print_row(name, f"{np.abs(np.ravel(first) - np.ravel(second)).max():.4f}")


def coverage(_, draws=300):
    """How often 95% intervals hold the truth, and 5% tests reject a true null."""
    cases = [(1000, 0.8, False), (300, 0.95, False), (1000, 0.85, True)]
    cases += [(500, 0.8, False), (200, 0.8, False), (300, 0.75, False)]
    for n_rows, strength, weighted in cases:
        held, entropies = defaultdict(list), []
        for draw in range(draws):
            random = np.random.default_rng(draw)
            frame = planted(random, n_rows, strength)
            frame = frame.with_columns(u=random.normal(size=n_rows), v=random.normal(size=n_rows))
            weights = random.gamma(2, size=n_rows) if weighted else None
            roles = Roles.of(covariates=["x", "u"], describe=["y", "v"], weights=weights)
            job = prepare(open_source(frame), roles)
            with running(1):
                record = survey_of(job, Request.of(3, effort="low"), compare=False).record
            entropies.append(record.fits[0].entropy)
            for name, hits in judge(record, strength).items():
                held[name] += hits
        shares = (f"{name} {np.mean(hits):.3f}" for name, hits in held.items())
        print_row(n_rows, "weighted" if weighted else "", np.mean(entropies), *shares)


def judge(record, strength):
    """A missing interval counts as a miss."""

    def holds(estimate, truth):
        return estimate.low is not None and estimate.low <= truth <= estimate.high

    yes = [each for each in record.profiles if each.level == "1"]
    truth = chances_of(strength)
    true = closest(truth, np.reshape([each.value for each in yes], (6, 3)).T)
    slopes = SLOPES[true, 1] - SLOPES[true[0], 1]
    return {
        "probabilities": [holds(e, truth[true[e.group], ITEMS.index(e.column)]) for e in yes],
        "log odds": [holds(e, slopes[e.group]) for e in record.covariates if e.column == "x"],
        "means": [holds(e, MEANS[true[e.group]]) for e in record.outcomes if e.column == "y"],
        "covariate test": [t.p_value <= 0.05 for t in record.covariate_tests if t.column == "u"],
        "outcome test": [t.p_value <= 0.05 for t in record.outcome_tests if t.column == "v"],
    }


def ratio_test(_, draws=1000):
    """How often 19 bootstrap draws reject 2 classes at 5%, where there are 2 and where 3."""
    for n_classes, repeats in ((2, draws), (3, draws // 10)):
        rejected = 0
        for draw in range(repeats):
            frame = planted(np.random.default_rng(draw), 400, 0.8, n_classes).select(ITEMS)
            rows = survey(
                frame, max_k=3, seed=draw, bootstrap=19, effort="low", n_jobs=1
            ).record.fits
            rejected += (rows[2].p_value or 1) <= 0.05
        print_row(f"{n_classes} classes", f"{rejected} of {repeats}")


def ceiling(data, draws=25):
    """How near a full search of a bootstrap draw comes to the ceiling from its rough fit."""
    paths = [*data.glob("categorical/polca_*.csv"), data / "mixed" / "penguins.csv"]
    for path in paths:
        table = prepare(open_source(path), Roles.of()).rows
        design, shares = plain_design(table.distinct()[0]), []
        form = classes.form_of(design.layout, "free")
        for k in (2, 3, 5):
            truth = classes.search_for(design, form, 0, 8).run(k - 1).fit
            for draw in range(draws):
                drawn = classes.simulate(design, truth, np.random.default_rng(draw))
                gain = np.diff(classes.likelihoods(drawn, form, k, draw))[0]
                shares.append(gain / classes.gain_ceiling(drawn, truth, draw))
        print_row(path.stem, len(shares), float(np.median(shares)), float(max(shares)))


def speed(data):
    """A bootstrap test of 2 classes against 3 on the carcinoma ratings, with 19 draws."""
    from stepmix.bootstrap import blrt

    codes = pl.read_csv(data / "categorical" / "polca_carcinoma.csv").to_numpy() - 1
    ours, _ = timed(lambda: survey(codes, max_k=3, bootstrap=19, n_jobs=1), 2)
    models = [peer(k, measurement="binary", n_init=4) for k in (2, 3)]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        theirs, _ = timed(lambda: blrt(*models, codes, n_repetitions=19))
    print_row("whole survey", ours, "StepMix, the one test", theirs, f"{theirs / ours:.0f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    parts = {
        part.__name__: part for part in (fits, three_step, coverage, ratio_test, ceiling, speed)
    }
    options = arguments(__doc__, parts)
    for part in options.parts:
        parts[part](options.data)
