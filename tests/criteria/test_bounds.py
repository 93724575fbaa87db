import numpy as np
import pytest

from clusterjury.criteria import bounds


@pytest.mark.parametrize(
    ("seen", "radius", "expected"),
    [
        (0, 0.1, 0.095162582),
        (0.1, 0.05, 0.220078601),
        (0.25, 0.01, 0.314289985),
        (0.5, 0.2, 0.787088816),
        (1, 0.1, 1),
        (0.3, np.inf, 1),
    ],
)
def test_inverse_has_the_reference_values(seen, radius, expected):
    assert bounds.kl_upper(seen, radius) == pytest.approx(expected, abs=1e-9)
    assert bounds.kl_lower(1 - seen, radius) == pytest.approx(1 - expected, abs=1e-9)


@pytest.mark.parametrize("true", [0.02, 0.3])
def test_holdout_bound_holds_and_is_useful(true):
    seen = np.random.default_rng(0).binomial(200, true, 1000) / 200
    limits = np.array([bounds.holdout_bound(loss, 200) for loss in seen])
    assert (limits < true).sum() <= 50
    assert np.median(limits) < true + 0.1


def test_pac_bayes_bound_survives_picking_the_luckiest_predictor():
    luckiest = np.random.default_rng(0).binomial(200, 0.3, (1000, 500)).min(axis=1) / 200
    assert sum(bounds.holdout_bound(loss, 200) < 0.3 for loss in luckiest) > 500
    assert sum(bounds.pac_bayes_bound(loss, np.log(500), 200) < 0.3 for loss in luckiest) <= 50


def test_too_few_examples_certify_nothing():
    assert bounds.pac_bayes_bound(0, 0, 7) == bounds.holdout_bound(0, 0) == 1


def test_mixture_bound_does_not_grow_with_its_parts():
    limits = [
        bounds.mixture_bound(np.ones(k), np.full(k, 0.2), np.full(k, 3), 500) for k in (1, 99)
    ]
    assert limits == pytest.approx([bounds.pac_bayes_bound(0.2, 3, 500)] * 2)
