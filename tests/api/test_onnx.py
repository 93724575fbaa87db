"""A real model, without PyTorch. It needs a network the first time."""

import sys

import numpy as np
import pytest

import clusterjury as cj
from clusterjury.criteria.partitions import adjusted_rand
from clusterjury.data.text import embedding

MODEL = "Xenova/all-MiniLM-L6-v2"
THINGS = [
    "dog cat horse rabbit goat sheep cow pig donkey puppy kitten pony hamster lamb",
    "violin piano flute trumpet cello guitar oboe clarinet harp drums banjo tuba viola saxophone",
    "Paris Berlin Madrid Rome Vienna Lisbon Warsaw Prague Oslo Athens Dublin Helsinki Riga Sofia",
]


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    pytest.importorskip("onnxruntime")
    try:
        pytest.importorskip("huggingface_hub").hf_hub_download(MODEL, "onnx/model.onnx")
    except Exception:
        pytest.skip("The model cannot be downloaded.")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    yield
    embedding._encoder.cache_clear()


def test_words_are_clustered_by_meaning(tmp_path):
    result = cj.cluster(" ".join(THINGS).split(), 3, embed=MODEL)
    assert adjusted_rand(result.labels, np.arange(42) // 14) == 1
    result.save(tmp_path / "model.cj")
    found = cj.load(tmp_path / "model.cj").predict(["a calf", "trombone", "Budapest", ""])
    assert found.tolist() == [*result.labels[::14], -1]


def test_a_vector_does_not_depend_on_its_batch():
    alone, padded = (embedding.by_model(MODEL, ["a cat", *more]) for more in ([], ["dog " * 900]))
    np.testing.assert_allclose(alone[0], padded[0], atol=1e-5)
