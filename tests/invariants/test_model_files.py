"""A model file from a stranger gets a clear error or does no harm."""

import tracemalloc
import zipfile

import numpy as np
import pytest

import clusterjury as cj
from tests.invariants.forging import forgeries, packed, unpacked
from tests.invariants.samples import fitted, ratings, sample


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    fitted("mixed").save(path := tmp_path_factory.mktemp("saved") / "model.cj")
    return path


def test_damaged_bytes_are_refused_or_change_nothing(path, tmp_path):
    whole, rng, expected = path.read_bytes(), np.random.default_rng(0), cj.load(path).to_dict()
    refused = 0
    for turn in range(200):
        content = bytearray(whole)
        content[place := rng.integers(len(whole))] ^= rng.integers(1, 256)
        (tmp_path / "damaged.cj").write_bytes(content if turn % 4 else content[:place])
        try:
            assert cj.load(tmp_path / "damaged.cj").to_dict() == expected
        except cj.InputError:
            refused += 1
    assert refused > 100


def test_an_edit_by_hand_is_refused(path, tmp_path):
    with zipfile.ZipFile(path) as archive:
        digest = archive.read("sha256")
    document, arrays = unpacked(path)
    assert cj.load(packed(tmp_path / "repacked.cj", document, arrays, digest)).k == 3
    arrays[0] = arrays[0] * 2
    with pytest.raises(cj.InputError, match="damaged"):
        cj.load(packed(tmp_path / "edited.cj", document, arrays, digest))


def test_a_prediction_that_would_never_end_is_refused(path, tmp_path):
    document, arrays = unpacked(path)
    records = document["records"]
    root = records.pop()
    view = records[root["fields"]["views"][-1]["record"]]
    level = view["fields"]["level"]
    fields = records[level["record"]]["fields"]
    for _ in range(60):  # Each split consults the one below it twice.
        records.append({"type": "split", "fields": {"level": level, "cluster": 0, "parts": level}})
        below = {"predictor": {"record": len(records) - 1}}
        records.append({"type": "level", "fields": fields | below})
        level = {"record": len(records) - 1}
    records.append({"type": "view", "fields": view["fields"] | {"level": level}})
    root["fields"]["views"][-1] = {"record": len(records) - 1}
    records.append(root)
    with pytest.raises(cj.InputError, match="damaged"):
        cj.load(packed(tmp_path / "endless.cj", document, arrays))


def saved(kind, path):
    """New rows for the model that is written."""
    if kind == "ratings":
        cj.cocluster(ratings(), rows="user", columns="item", value="stars", effort="low").save(path)
        return ratings()
    fitted(kind).save(path)
    return sample(kind)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["numeric", "mixed", "counts", "graph", "distances", "ratings"])
def test_a_forged_model_works_or_is_refused_in_little_memory(kind, tmp_path):
    data = saved(kind, tmp_path / "model.cj")
    everything, refused = list(forgeries(tmp_path / "model.cj")), 0
    cj.load(tmp_path / "model.cj").predict(data)
    tracemalloc.start()
    try:
        for index in np.random.default_rng(0).choice(len(everything), 40):
            name, forge = everything[index]
            try:
                model = cj.load(forge(tmp_path / "forged.cj"))
                assert str(model) and len(model.predict(data)) == len(model.predict_proba(data))
            except cj.InputError:
                refused += 1
            assert tracemalloc.get_traced_memory()[1] < 200 << 20, name
    finally:
        tracemalloc.stop()
    assert refused > 10


@pytest.mark.parametrize(
    ("kind", "prefix"),
    [("graph", "id_index.positions#"), ("ratings", "layer.memberships+offsets#")],
)
def test_sizes_that_would_send_a_kernel_out_of_bounds_are_refused(kind, prefix, tmp_path):
    saved(kind, tmp_path / "model.cj")
    chosen = [forge for name, forge in forgeries(tmp_path / "model.cj") if name.startswith(prefix)]
    assert chosen
    for forge in chosen:
        with pytest.raises(cj.InputError, match="damaged"):
            cj.load(forge(tmp_path / "forged.cj"))
