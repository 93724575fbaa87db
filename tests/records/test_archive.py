import zipfile

import numpy as np
import polars as pl
import pytest

import clusterjury as cj
from tests.invariants.forging import packed, unpacked
from tests.tables import mixed


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    frame = mixed(rows=150, gaps=0.05)[0].with_columns(
        who=pl.format("secret-{}", pl.int_range(150))
    )
    result, path = cj.cluster(frame, id="who"), tmp_path_factory.mktemp("model") / "model.cj"
    result.save(path)
    return frame, result, path


def rewritten(path, target, change):
    document, arrays = unpacked(path)
    change(document)
    return packed(target, document, arrays)


def test_a_model_opens_whole(saved):
    frame, result, path = saved
    loaded = cj.load(path)
    assert loaded.to_dict() == result.to_dict()
    for k in result.levels:
        assert np.array_equal(loaded.at(k).labels, result.at(k).labels)
        assert np.array_equal(loaded.at(k).predict_proba(frame), result.at(k).predict_proba(frame))


def test_a_model_holds_no_ids(saved):
    with zipfile.ZipFile(saved[2]) as archive:
        assert not any(b"secret-" in archive.read(name) for name in archive.namelist())


def test_a_result_is_immutable(saved):
    with pytest.raises(ValueError, match="read-only"):
        saved[1].labels[0] = 1
    with pytest.raises(AttributeError):
        saved[1].k = 5


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    with pytest.raises(ValueError, match="newer clusterjury"):
        cj.load(rewritten(saved[2], tmp_path / "new.cj", lambda d: d.update(version=99)))


@pytest.mark.parametrize(
    "change",
    [
        lambda document: document["records"][-1].update(type="os.system"),
        lambda document: document["records"][-1]["fields"].update(k="three"),
        lambda document: document["records"][-1]["fields"].pop("views"),
        lambda document: document.update(records=[]),
    ],
)
def test_an_altered_file_is_refused(saved, tmp_path, change):
    with pytest.raises(ValueError, match="damaged"):
        cj.load(rewritten(saved[2], tmp_path / "altered.cj", change))


def test_a_truncated_or_absent_file_is_refused(saved, tmp_path):
    with pytest.raises(ValueError, match="Cannot open"):
        cj.load(tmp_path / "cut.cj")
    (tmp_path / "cut.cj").write_bytes(saved[2].read_bytes()[:2000])
    with pytest.raises(ValueError, match="damaged"):
        cj.load(tmp_path / "cut.cj")


def test_a_failed_save_keeps_the_earlier_file(saved, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.cj").write_text("earlier")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(ValueError, match="No space left"):
        saved[1].save(tmp_path / "model.cj")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
