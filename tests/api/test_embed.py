import sys
from types import SimpleNamespace

import numpy as np
import pytest

import clusterjury as cj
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
    assert isinstance(embedding._encoder("synonyms"), Synonyms)
