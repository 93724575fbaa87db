"""A forked child, which is multiprocessing's default on Linux, gets what its parent gets."""

import multiprocessing
import os
import traceback
from functools import cache
from pathlib import Path

import polars as pl
import pytest

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.data import parts
from tests.invariants.samples import KINDS, ratings, sample, table

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs a fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*"),
]


@cache
def prepared():
    """What the child could not make itself."""
    frame = sample("mixed")[0]
    return pl.concat([frame, frame], rechunk=False), frame.to_pandas(), ratings()


def every_kind():
    for kind in KINDS:
        data, options = sample(kind)
        result = cj.cluster(data, n_jobs=2, **options)
        yield result.to_dict(), result.to_frame().rows(), result.predict(data).tolist()
        yield result._repr_html_()


def frames():
    for data in prepared()[:2]:
        yield cj.cluster(data).labels.tolist()
    with pytest.raises(cj.InputError, match="not a column"):
        cj.cluster(data, ignore="nothing")


def estimators():
    frame, pairs = prepared()[1:]
    for name in ("AutoCluster", "Mixture", "NMLClustering"):
        yield getattr(cj, name)(3, random_state=0).fit(frame).predict(frame).tolist()
    model = cj.RatingCoClustering(2, random_state=0).fit(pairs[:, :2], pairs["stars"])
    yield model.predict(pairs[:, :2]).tolist()
    yield cj.GraphClustering(random_state=0).fit(sample("graph")[0]).labels_.tolist()


def commands():
    lines = [
        "cluster ../table.csv --id id --ignore class --describe q1 --weights w --export all.xlsx",
        "edit 0 ../table.csv --rename 0=first --split 1 --export all.parquet",
        "predict 1 ../table.csv --export new.jsonl",
        "audit ../table.csv --labels class --labels 0/labels.csv --id id",
        "consensus 0/labels.csv 0/labels.csv --data ../table.csv --id id",
        "survey ../table.csv -k 2 --bootstrap 0 --ignore class,id,w --covariates x",
        "cocluster ../ratings.csv --rows user --columns item --value stars --effort low",
        "predict 6 ../ratings.csv",
        "cluster ../parts --id id --ignore class,w --export parts.parquet",
    ]
    for index, line in enumerate(lines):
        assert run([*line.split(), "--out", index]) == 0, line
    yield from ((file, file.read_bytes()) for file in sorted(Path().glob("*/*")))


def answers(job, folder):
    folder.mkdir()
    os.chdir(folder)
    return list(job())


def refuse_polars():
    """Polars does little jobs without its threads, so a small input would hide a hang."""

    def refuse(*_, **__):
        if all(frame.name != "_probe" for frame in traceback.extract_stack()):
            raise AssertionError("polars computes in the forked process")
        return collect(*_, **__)

    collect, pl.LazyFrame._collect_eager = pl.LazyFrame._collect_eager, refuse


@pytest.fixture(scope="module")
def child():
    for kind in KINDS:
        sample(kind)
    prepared()
    pl.read_csv(b"a\n1\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "IN_MEMORY_CELLS", 3000)
        patch.setattr(parts, "SAMPLE_ROWS", 300)
        with multiprocessing.get_context("fork").Pool(1, refuse_polars) as pool:
            yield pool


@pytest.mark.parametrize("job", [every_kind, frames, estimators, commands])
def test_a_forked_child_gets_the_same(job, child, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, classes = table("mixed")
    frame = frame.with_row_index("id").with_columns(w=1 + pl.col("id") % 2, **{"class": classes})
    frame.write_csv("table.csv")
    ratings().write_csv("ratings.csv")
    Path("parts").mkdir()
    for index in range(4):
        frame.with_columns(pl.col("x") + index / 9).write_parquet(f"parts/{index}.parquet")
    expected = answers(job, tmp_path / "parent")
    assert child.apply_async(answers, [job, tmp_path / "child"]).get(60) == expected
