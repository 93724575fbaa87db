"""Models saved by earlier releases keep opening and predicting. Never rewrite those files."""

import json

import numpy as np
import pytest

import clusterjury as cj
from clusterjury.runtime.stored import HOMES, stored, stored_class
from tests.invariants.forging import unpacked
from tests.records.examples import EXAMPLES, SAVED, answers_of, stand_in_encoder

MODELS = sorted(SAVED.glob("*/*.cj"))


@pytest.mark.filterwarnings("ignore::clusterjury.DriftWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_answers_as_it_did_also_when_saved_again(path, tmp_path):
    cj.load(path).save(tmp_path / "again.cj")
    for model in (cj.load(path), cj.load(tmp_path / "again.cj")):
        assert json.dumps(model.to_dict()) and str(model)
        with stand_in_encoder(), np.load(path.with_suffix(".npz")) as expected:
            found = answers_of(path.stem, model)
            assert set(found) == set(expected)
            for name, values in found.items():
                # Kernels sum in single precision, in an order that the processor decides.
                np.testing.assert_allclose(values, expected[name], 1e-4, 1e-4, err_msg=name)


def test_every_tag_and_every_example_has_a_saved_model():
    tags = {record["type"] for path in MODELS for record in unpacked(path)[0]["records"]}
    assert set(HOMES) <= tags
    assert set(EXAMPLES) == {path.stem for path in MODELS}
    assert all(stored_class(tag).__module__ == module for tag, module in HOMES.items())


@pytest.mark.parametrize("tag", ["unlisted", "level"])
def test_a_class_cannot_be_stored_under_a_tag_that_is_not_its_own(tag):
    with pytest.raises(TypeError, match=tag):
        stored(tag)(type("Stranger", (), {}))


def test_the_bounds_of_format_1_say_what_they_cover():
    number, category = (cj.load(SAVED / "1" / f"{x}.cj") for x in ("number_target", "target"))
    assert f"capped at {number.guarantee.trivial:.4g})" in str(number.guarantee)
    assert "capped" in number.reason and "capped" in number.column_bounds[0].measure
    assert "capped target error" in number.candidates[0].scores
    assert "capped" not in json.dumps(category.to_dict())
    assert category.column_bounds[0].measure == "error rate"


@pytest.mark.parametrize("name", ["co_zero_one", "co_counts", "co_graph"])
def test_the_bound_of_a_grid_names_its_predictor_in_old_and_new_models(name, tmp_path):
    generate, n, fit = EXAMPLES[name]
    old, new = cj.load(SAVED / "1" / f"{name}.cj"), fit(generate(np.random.RandomState(0), n))
    assert "predict" in old.guarantee.measure == new.guarantee.measure
    new.report(tmp_path / "report.html")
    for shown in (str(old), str(new), (tmp_path / "report.html").read_text()):
        assert "does not cover guesses read off the grid" in shown
