import json
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clusterjury as cj
from clusterjury.cli.app import run
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.text import embedding
from tests.records.examples import SAVED


class Synonyms:
    """Stands in for a model: the word w<n> means subject n % 3, though no two texts share one."""

    def __init__(self, name, trust_remote_code, **options):
        assert not trust_remote_code
        if name != "synonyms":
            raise OSError(name)

    def encode(self, texts, normalize_embeddings=False):
        numbers = [int(text[1:] or 0) for text in texts]
        noise = [np.random.default_rng(number).normal(0, 0.05, 24) for number in numbers]
        return np.eye(24)[np.array(numbers) % 3] + noise


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    module = SimpleNamespace(SentenceTransformer=Synonyms)
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    embedding._encoder.cache_clear()
    yield
    embedding._encoder.cache_clear()


def test_texts_without_a_shared_word_are_clustered_by_meaning(tmp_path):
    texts = [f"w{number}" for number in range(150)] + [" ", None]
    result = cj.cluster(texts, 3, embed="synonyms")
    assert adjusted_rand(result.labels[:-2], np.arange(150) % 3) == 1
    assert result.labels[-2:].tolist() == [-1, -1]
    assert [topic.words for topic in result.topics] == [()] * 3  # Each word is one document's.
    result.report(tmp_path / "report.html")
    result.save(tmp_path / "model.cj")
    assert cj.load(tmp_path / "model.cj").predict(["w301"]).tolist() == [result.labels[1]]


def test_a_missing_model_or_extra_is_named(monkeypatch):
    with pytest.raises(cj.InputError, match="Cannot load"):
        cj.cluster(["w1", "w2"], embed="absent")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(cj.InputError, match=r"clusterjury\[embed\]"):
        cj.cluster(["w1", "w2"], embed="synonyms")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("sentence_transformers", "5.7.0", "6.0.0"),
        ("transformers", "5.2.0", "5.10.0.dev0"),
        ("torch", "2.5.1+cpu", "2.13.0"),
    ],
)
def test_a_library_that_would_run_a_models_code_is_refused(monkeypatch, name, old, new):
    library = SimpleNamespace(SentenceTransformer=Synonyms, __version__=old)
    monkeypatch.setitem(sys.modules, name, library)
    with pytest.raises(cj.InputError, match=f"{name} .* can run code"):
        cj.load(SAVED / "1" / "embedded.cj").predict(["w1"])
    library.__version__ = new
    assert embedding._encoder("synonyms")(["w1"]).shape == (1, 24)


SUBJECTS = np.arange(180) % 3
WORDS = np.array([["oak", "elm", "fir"], ["cod", "eel", "ray"], ["tin", "lead", "zinc"]])


def meanings(texts):
    return Synonyms("synonyms", False).encode([text.split()[0] for text in texts])


@pytest.fixture(scope="module")
def notes():
    rng = np.random.default_rng(0)
    texts = [f"w{at} {' '.join(rng.choice(WORDS[x], 4))}" for at, x in enumerate(SUBJECTS)]
    return texts, meanings(texts)


def forms(texts, vectors):
    """For each form of embed: the data, the options, and what a saved model needs to predict."""
    written = {"body": texts, "v": [json.dumps(x) for x in vectors.round(4).tolist()]}
    return {
        "array": (texts, {"embed": vectors}, {"embed": vectors}),
        "function": (texts, {"embed": meanings}, {"embed": meanings}),
        "pandas": (pd.DataFrame({"body": texts, "v": list(vectors)}), {"text": "body"}, {}),
        "polars": (pl.DataFrame({"body": texts, "v": vectors}), {"text": "body", "embed": "v"}, {}),
        "dict": ({"body": texts, "v": vectors}, {}, {}),
        "written": (written, {"text": "body"}, {}),
    }


@pytest.mark.parametrize("form", ["array", "function", "pandas", "polars", "dict", "written"])
def test_each_form_clusters_names_saves_and_predicts(form, notes, tmp_path):
    data, options, again = forms(*notes)[form]
    result = cj.cluster(data, 3, effort="low", **options)
    assert adjusted_rand(result.labels, SUBJECTS) == 1
    assert set(result.names[result.labels[0]].split(", ")) == set(WORDS[0])
    assert ("embed" in options) != any("vectors in 'v'" in note for note in result.notes)
    result.save(tmp_path / "model.cj")
    for model in (cj.load(tmp_path / "model.cj"), pickle.loads(pickle.dumps(result))):
        assert (model.predict(data, **again) == result.labels).all()
        assert (model.predict(notes[1]) == result.labels).all()
        with pytest.raises(cj.InputError, match="need their vectors"):
            model.predict(notes[0])
    assert model.with_data(data, **again).to_dict() == result.to_dict()
    if form == "function":
        assert (result.predict(data) == result.refit(data).labels).all()
    if form == "array":
        with pytest.raises(cj.InputError, match="give embed again"):
            model.refit(data)


def test_words_tell_apart_what_the_vectors_do_not(notes):
    vectors = np.eye(24)[SUBJECTS // 2] + np.random.default_rng(0).normal(0, 0.1, (180, 24))
    assert adjusted_rand(cj.cluster(notes[0], 3, embed=vectors).labels, SUBJECTS) > 0.9


def test_a_column_of_vectors_is_used_or_remarked_on(notes):
    vectors = [None, *notes[1][1:]]
    frame = pd.DataFrame({"v": vectors, "age": np.arange(180) % 50 + 9.5 * SUBJECTS})
    result = cj.cluster(frame, 3, effort="low")
    assert result.labels[0] == -1 and adjusted_rand(result.labels[1:], SUBJECTS[1:]) == 1
    assert result.profile_table()["column"].unique().to_list() == ["age"] and str(result)
    assert cj.audit(frame, SUBJECTS).verdict == "separated"
    two = frame.assign(w=vectors)
    assert any("vectors in 'v'" in x for x in cj.cluster(two.assign(t=notes[0]), 2, text="t").notes)
    assert sum("only if embed" in x for x in cj.cluster(two, 2, effort="low").notes) == 2
    assert any("'v' are left out" in x for x in cj.cluster(two, 2, embed="w", effort="low").notes)


@pytest.mark.parametrize(
    ("embed", "cause"),
    [
        (np.ones((5, 4)), "each of the 180 rows"),
        (np.full((180, 4), np.inf), "finite"),
        (np.full((180, 4), np.nan), "No row has a vector"),
        (lambda texts: texts, "must give numbers"),
        ("v", "one length"),
    ],
)
def test_unusable_vectors_are_refused(notes, embed, cause):
    frame = {"body": notes[0], "v": pl.Series([[0.5] * (2 + x) for x in SUBJECTS])}
    with pytest.raises(cj.InputError, match=cause):
        cj.cluster(frame, text="body", embed=embed)


def test_the_commands_take_a_file_of_vectors(notes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"body": notes[0]}).write_csv("notes.csv")
    np.save("v.npy", notes[1])
    assert run(["cluster", "notes.csv", "--embed", "v.npy", "-k", 3, "-o", "out"]) == 0
    assert run(["predict", "out", "notes.csv"]) == run(["report", "out", "notes.csv"]) == 2
    assert run(["predict", "out", "notes.csv", "--embed", "v.npy", "-o", "new.csv"]) == 0
    assert run(["report", "out", "notes.csv", "--embed", "v.npy"]) == 0
    assert pl.read_csv("new.csv").equals(pl.read_csv("out/labels.csv"))
