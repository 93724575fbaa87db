"""Whatever the reruns gave, each sentence must agree with the figures beside it."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

import clusterjury as cj
from clusterjury.data.table import Table
from clusterjury.evidence.held_out import HeldOut
from clusterjury.evidence.record import Evidence, NullReference
from clusterjury.evidence.stability import compare, summarize
from clusterjury.selection.assessment import assess
from clusterjury.selection.outcome import Selection
from clusterjury.selection.request import Request
from tests.records.examples import SAVED
from tests.selection.test_assessment import blobs, level_of

GRADED = re.compile(
    r"Clusters? ([\d, toand]+) (?:is|are) (\w+): \w+ came back in (\d+)(?: to (\d+))? of (\d+)"
)


def numbers(named):
    spans = re.findall(r"(\d+)(?: to (\d+))?", named)
    return [at for low, high in spans for at in range(int(low), int(high or low) + 1)]


def check_grades(text, grades):
    """`grades` are as the JSON has them."""
    told = []
    for named, word, low, high, reruns in GRADED.findall(text):
        own = [grades[at] for at in numbers(named)]
        assert {(each["grade"], each["reruns"]) for each in own} == {(word, int(reruns))}
        counts = [each["came_back"] for each in own]
        assert (min(counts), max(counts)) == (int(low), int(high or low))
        told += numbers(named)
    assert sorted(told) == list(range(len(grades)))
    warned = numbers("".join(re.findall(r"Do not build on (.*?) without", text)))
    assert warned == [at for at, each in enumerate(grades) if each["grade"] == "unstable"]
    assert not re.search(r"(?i)jaccard|resampl|one population", text)


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(1, 12))
@settings(max_examples=300, deadline=None, derandomize=True)
def test_sentences_agree_with_the_reruns(seed, k, n):
    rng, labels, ones = np.random.default_rng(seed), np.arange(240) % k, np.ones(240)
    frailty = rng.random(k) ** 3 * rng.choice([0, 0.5, 2])
    reruns = [
        np.where(
            rng.random(240) < (frailty * rng.random(k))[labels], rng.integers(k, size=240), labels
        )
        for _ in range(n)
    ]
    found = [compare(labels, rerun, ones) for rerun in reruns]
    null, held = NullReference(rng.random(), ""), HeldOut(*rng.random(2), rng.random() / 4)
    evidence = Evidence(summarize(labels, found, ones), null, held)
    text, overlaps = " ".join(evidence.sentences), np.array([each.jaccard for each in found]).T
    check_grades(text, evidence.to_dict()["grades"])
    for grade, own in zip(evidence.grades, overlaps, strict=True):
        assert (grade.came_back, grade.reruns) == (np.sum(own >= 0.75), n)
        assert (grade.grade == "stable") == (own.mean() >= 0.75 and grade.came_back >= 0.75 * n)
        assert (grade.grade == "unstable") == (own.mean() <= 0.5 or np.sum(own <= 0.5) >= n / 2)
    left = n - np.sum([each.stays for each in found], axis=0)
    for share, often in re.findall(r"(\d+%) of the rows leave their cluster in (\d+)", text):
        assert share == f"{np.mean(left >= int(often)):.0%}"
    for wins in re.findall(r"this one wins (\d+) of", text):
        assert int(wins) == sum(each.labels is None for each in found)
    assert ("arbitrary groups" in text) == (evidence.stability.mean < null.jaccard + 0.03)
    assert ("predicts better" in text) == (held.gain > 2 * held.error)
    assert ("predicts worse" in text) == (held.gain < -2 * held.error)


@pytest.mark.parametrize("seed", range(8))
def test_the_terminal_the_json_and_the_report_give_one_grade(seed, tmp_path):
    rng = np.random.default_rng(seed)
    points = blobs(rng.normal(size=(3, 2)) * 3 * (1 + seed % 4), 50, seed)
    result = cj.cluster(points, 2 + seed if seed % 2 else (2, 8))
    summary, printed = result.to_dict(), str(result)
    result.report(tmp_path / "report.html")
    source = (tmp_path / "report.html").read_text("utf-8")
    page = html.unescape(re.sub(r"(?s)<(template|script).*?</\1>|<[^>]+>", "", source))
    check_grades(" ".join(result.evidence.sentences), summary["clusters"])
    assert all(summary["evidence"]["sentences"][0] in shown for shown in (printed, page))
    expected = [(x["grade"], str(x["came_back"]), str(x["reruns"])) for x in summary["clusters"]]
    assert re.findall(r"\d\.\d\d  (\w+) +(\d+) of (\d+)", printed) == expected
    assert re.findall(r"· (\w+): came back in (\d+) of (\d+) reruns", page) == expected
    assert "separated clusters" not in printed or not result.evidence.wavers
    assert max(result.relevance.values()) <= entropy(summary["sizes"], base=2) + 1e-9


@pytest.mark.parametrize(
    ("limits", "wavers", "verdict", "said"),
    [
        ({}, False, "separated", "Gaps.$"),
        ({}, True, "overlapping", "do not count as separated"),
        ({"ks": (2, 3, 4)}, True, "overlapping", "do not count as separated"),
        ({"ks": (3,)}, True, "separated", "the k that you allowed"),
        ({"max_k": 3}, True, "separated", "the k that you allowed"),
    ],
)
def test_separated_needs_every_cluster_back_unless_k_was_given(limits, wavers, verdict, said):
    points = blobs([(0, 0), (9, 0), (30, 0)])
    level = level_of(points, 3)
    level = replace(level, refit=level_of(points, 2).refit) if wavers else level
    selection = Selection((level,), 3, "separated", "Gaps.", ())
    selection, evidence = assess(Table.of_numbers(points), selection, Request(**limits))
    assert (selection.verdict, evidence.wavers) == (verdict, wavers)
    assert re.search(said, selection.reason)


def test_audited_labels_are_not_separated_if_their_method_loses_them():
    points, truth = blobs([(0, 0), (20, 0), (60, 0)]), np.arange(300) // 100
    found = cj.audit(points, truth, lambda rows: rows[:, 0] > 40, effort="low")
    assert found.verdict == "overlapping" and "Do not build on clusters 0 and 1" in str(found)


def test_a_poor_stand_in_gives_no_grade_and_no_advice(tmp_path):
    points = blobs([(0, 0), (20, 0), (40, 0), (60, 0)])
    found = cj.audit(points, np.arange(400) // 100 % 2, effort="low")
    assert found["labels"].recovery < 0.8 and found.evidence.grades == (None, None)
    assert found.verdict == "separated" and not found.evidence.vetoed
    found.report(tmp_path / "report.html")
    for shown in (str(found), (tmp_path / "report.html").read_text("utf-8")):
        assert "no grade" in shown and not re.search("Do not build|came back|arbitrary", shown)


def test_no_column_says_more_than_the_labels_hold():
    points = blobs([(0, 0), (1000, 100)])
    assert cj.cluster(points[:, ::-1], 2).relevance == {
        "x1": pytest.approx(1),
        "x0": pytest.approx(1),
    }
    old = cj.load(SAVED / "1" / "blobs.cj")
    assert max(old.relevance.values()) <= entropy(np.bincount(old.labels), base=2) + 1e-9
