"""A latent class analysis as tables and as plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from clusterjury.data.forks import needs_polars
from clusterjury.evidence.columns import LARGE
from clusterjury.models.survey.estimates import Estimate
from clusterjury.records.survey import SCOPE, SurveyRecord
from clusterjury.report import html
from clusterjury.report.text import aligned
from clusterjury.report.wording import counted

_FIGURES = dict.fromkeys(("value", "error", "low", "high"), pl.Float64)
_ESTIMATE = {"column": pl.String, "level": pl.String, "group": pl.Int64} | _FIGURES
_TEST: dict[str, Any] = {"role": pl.String, "column": pl.String, "statistic": pl.Float64}
_TEST |= {"freedom": pl.Int64, "p_value": pl.Float64}
_RESIDUAL = {"first": pl.String, "second": pl.String, "value": pl.Float64, "freedom": pl.Int64}


@needs_polars
def survey_tables(record: SurveyRecord) -> dict[str, pl.DataFrame]:
    def frame(estimates: Iterable[Estimate]) -> pl.DataFrame:
        return pl.DataFrame(list(map(asdict, estimates)), _ESTIMATE).rename({"group": "class"})

    tests = [{"role": "covariate"} | asdict(test) for test in record.covariate_tests]
    tests += [{"role": "outcome"} | asdict(test) for test in record.outcome_tests]
    assigned = {
        f"assigned_{at}": row for at, row in enumerate(zip(*record.classification, strict=True))
    }
    optional = dict.fromkeys(("entropy", "p_value"), pl.Float64)
    return {
        "fits": pl.DataFrame(list(map(asdict, record.fits)), schema_overrides=optional),
        "shares": frame(record.shares).drop("column", "level"),
        "profiles": frame(record.profiles),
        "classification": pl.DataFrame({"class": range(record.k)} | assigned),
        "covariates": frame(record.covariates).with_columns(odds_ratio=pl.col("value").exp()),
        "outcomes": frame(record.outcomes),
        "tests": pl.DataFrame(tests, _TEST),
        "residuals": pl.DataFrame(list(map(asdict, record.residuals)), _RESIDUAL),
    }


def survey_sections(record: SurveyRecord, names: Sequence[str] = ()) -> dict[str, list[list[str]]]:
    """By title, the rows of each table that has any. The first row heads the columns."""
    criteria = ["AIC", "BIC", "adjusted BIC", "entropy"]
    fits = [["k", "log-likelihood", "parameters", *criteria, "smallest class", "bootstrap p"]]
    fits += [
        [
            f"{row.k}{' *' if row.k == record.k else ''}",
            f"{row.log_likelihood:.2f}",
            str(row.parameters),
            *(f"{criterion:.1f}" for criterion in (row.aic, row.bic, row.adjusted_bic)),
            "" if row.entropy is None else f"{row.entropy:.3f}",
            f"{row.smallest_class:.1%}",
            "" if row.p_value is None else f"{row.p_value:.3f}",
        ]
        for row in record.fits
    ]
    tests = [["column", "Wald", "df", "p"]]
    tests += [
        [
            test.column,
            f"{test.statistic:.4g}",
            str(test.freedom),
            "<0.0001" if test.p_value < 1e-4 else f"{test.p_value:.4f}",
        ]
        for test in (*record.covariate_tests, *record.outcome_tests)
    ]
    pairs = [
        [f"{x.first} with {x.second}", f"{x.value:.1f}", str(x.freedom)]
        for x in record.residuals[:5]
    ]
    sections = {
        "Fit by number of classes (lower criteria are better; * is described below)": fits,
        "Names": [["name", "class"], *([name, str(at)] for at, name in enumerate(names))],
        "Classes, with 95% intervals": _by_class((*record.shares, *record.profiles)),
        f"Largest bivariate residuals (over {LARGE:g} suggests dependence within classes)": [
            ["items", "residual", "df"],
            *pairs,
        ],
        "Covariates: log odds against class 0 (three-step, ML)": _by_class(record.covariates),
        "Outcomes (three-step, BCH)": _by_class(record.outcomes),
        "Tests of no difference between classes": tests,
    }
    return {title: rows for title, rows in sections.items() if len(rows) > 1}


def _by_class(estimates: Sequence[Estimate]) -> list[list[str]]:
    rows: dict[tuple[str, str], list[str]] = {}
    for estimate in estimates:
        rows.setdefault((estimate.column, estimate.level), []).append(_with_interval(estimate))
    head = ["", *(f"class {group}" for group in sorted({each.group for each in estimates}))]
    return [head, *([": ".join(filter(None, name)), *cells] for name, cells in rows.items())]


def _with_interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:.3g}"
    # Two significant digits of the interval's width.
    places = max(0, 1 - int(f"{estimate.high - estimate.low:e}".partition("e")[2]))
    return "{:.{p}f} ({:.{p}f} to {:.{p}f})".format(
        estimate.value, estimate.low, estimate.high, p=places
    )


def _size(record: SurveyRecord) -> str:
    weighted = f" (the effective size of {record.n_rows:,.0f} weighted rows)"
    ordinal = f"; {counted(len(record.ordinal), 'ordinal item')}" * bool(record.ordinal)
    return f"n = {record.n:,.0f}{weighted * record.is_effective}{ordinal}"


def survey_page(record: SurveyRecord, names: Sequence[str]) -> str:
    from clusterjury.report.charts import curve_chart

    curve = {row.k: row.bic for row in record.fits}
    chart = curve_chart(curve, record.k, "BIC", "described") if len(curve) > 1 else None
    return html.render(
        "survey.html",
        record=record,
        size=_size(record),
        sections=survey_sections(record, names),
        chart=chart,
    )


def survey_text(record: SurveyRecord, names: Sequence[str]) -> str:
    lines = [f"Latent classes: k = {record.k}, {_size(record)}"]
    for title, rows in survey_sections(record, names).items():
        lines += ["", title, aligned(rows)]
    return "\n".join([*lines, "", SCOPE])
