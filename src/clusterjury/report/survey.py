"""A latent class analysis as tables, as plain text and as a page."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from clusterjury.data.forks import needs_polars
from clusterjury.evidence.columns import LARGE
from clusterjury.models.survey.estimates import Estimate
from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SCOPE, SurveyRecord
from clusterjury.report import html
from clusterjury.report.text import aligned, plain
from clusterjury.report.wording import counted
from clusterjury.runtime.arrays import Floats

_CLASSES, _MOST_PROFILED = "Classes, with 95% intervals", 30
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
        "Fit by number of classes (lower criteria are better; * is the one described)": fits,
        "Names": [["name", "class"], *([name, str(at)] for at, name in enumerate(names))],
        _CLASSES: _by_class((*record.shares, *record.profiles)),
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


def _choice(record: SurveyRecord) -> str:
    ks, best = [row.k for row in record.fits], min(record.fits, key=lambda row: row.bic).k
    if len(ks) == 1:
        return "That number was given, and no other was tried."
    said = f"Of {ks[0]} to {ks[-1]} classes, {best} best weighs fit against simplicity (lowest BIC)"
    if best != record.k:
        return f"{said}, but the options asked for or limited the number shown."
    return said + (", though more might do better still." if best == ks[-1] else ".")


def _items(estimates: Sequence[Estimate], k: int) -> dict[str, dict[str, Floats]]:
    """By item and answer, the value in each class."""
    items: dict[str, dict[str, Floats]] = {}
    for each in estimates:
        values = items.setdefault(each.column, {}).setdefault(each.level, np.zeros(k))
        values[each.group] = each.value
    return items


def _profiles(record: SurveyRecord, shares: Floats, schema: Any) -> tuple[list[Any], list[Any]]:
    """The charts with their captions, and the lines of the shaded table."""
    from clusterjury.report.charts import profile_chart

    chances, means, entries = {}, {}, []
    shown = iter(_by_class(record.profiles)[1:])
    for item, answers in _items(record.profiles, record.k).items():
        values, levels = np.array(list(answers.values())), list(answers)
        column = schema[item] if item in schema.places else None
        if column.is_coded if column else "mean" not in answers:
            angles = 2 * np.arcsin(np.sqrt(np.c_[values, values @ shares].clip(0, 1)))
            effects = angles[:, :-1] - angles[:, -1:]
            if column and column.type == "ordered" and len(levels) > 2:
                cut = (len(levels) + 1) // 2
                chances[f"{plain(item, 16)} \u2265 {levels[cut]}"] = values[cut:].sum(axis=0)
            else:
                at = 1 if len(levels) == 2 else int(np.ptp(values, axis=1).argmax())
                chances[f"{plain(item, 18)}: {levels[at]}"] = values[at]
        else:
            gaps = values[0] - values[0] @ shares
            spread = np.sqrt((answers.get("variance", values[0]) + gaps**2) @ shares)
            effects = np.zeros(values.shape)
            effects[0] = means[item] = gaps / (spread or 1)
        entries += [
            {"column": item, "level": level, "effects": own, "shown": ["", *next(shown)[1:]]}
            for level, own in zip(levels, effects.tolist(), strict=True)
        ]
    charts = []
    for found, title, caption in (
        (chances, "chance in the class", "One answer to each item; \u2265 adds those after it."),
        (means, "standard deviations from the mean", "Each class's mean of each number."),
    ):
        ranked = sorted(found, key=lambda name: -np.ptp(found[name]))[:_MOST_PROFILED]
        if names := [name for name in found if name in ranked]:
            values = np.array([found[name] for name in names]).T
            caption += f" These {len(names)} differ most." * (len(names) < len(found))
            charts.append((profile_chart(names, values, title, found is chances), caption))
    return charts, entries


def survey_page(record: SurveyRecord, names: Sequence[str], classes: Clustering) -> str:
    from clusterjury.report.charts import curve_chart

    curve, shares = {row.k: row.bic for row in record.fits}, [x.value for x in record.shares]
    charts, entries = _profiles(record, np.array(shares), getattr(classes.reader, "schema", None))
    sizes = {"column": "Share of the whole", "level": None, "effects": [0] * record.k}
    sections = survey_sections(record)
    return html.render(
        "survey.html",
        record=record,
        size=_size(record),
        choice=_choice(record),
        classes=[{"cluster": at, "name": names[at], "share": x} for at, x in enumerate(shares)],
        profiles=charts,
        entries=[sizes | {"shown": ["", *map(_with_interval, record.shares)]}, *entries],
        sections={title: rows for title, rows in sections.items() if title != _CLASSES},
        curve=curve_chart(curve, record.k, "BIC", noun="classes") if len(curve) > 1 else None,
        tags=(),
        commands=(),
    )


def survey_text(record: SurveyRecord, names: Sequence[str]) -> str:
    lines = [f"Latent classes: k = {record.k}, {_size(record)}"]
    for title, rows in survey_sections(record, names).items():
        lines += ["", title, aligned(rows)]
    return "\n".join([*lines, "", SCOPE])
