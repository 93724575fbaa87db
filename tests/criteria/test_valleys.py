import numpy as np
import pytest

from clusterjury.criteria.valleys import NO_VALLEY, SHRINK, deepest_valley
from tests.naive import shapes as naive


@pytest.mark.parametrize("seed", range(3))
def test_the_scan_finds_what_trying_every_window_does(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(np.r_[rng.normal(size=35), rng.normal(5 + seed, size=25)])
    widths = (values[-4] - values[3]) / 2 / SHRINK ** np.arange(15)
    assert deepest_valley(values).strength == pytest.approx(naive.valley_strength(values, widths))


def test_only_windows_that_touch_the_range_count():
    values = np.r_[np.linspace(0, 1, 200), np.linspace(2, 9, 1400)]
    assert deepest_valley(values, 1.5, 1.5).floor == 0
    assert deepest_valley(values, 8, 8).strength < 1


@pytest.mark.parametrize("values", [[], [1.0], [2.0] * 50])
def test_values_without_spread_have_no_valley(values):
    assert deepest_valley(np.array(values)) == NO_VALLEY


def test_a_least_strength_hides_only_weaker_valleys():
    rng = np.random.default_rng(0)
    values = np.sort(np.r_[rng.normal(size=200), rng.normal(5, size=200)])
    found = deepest_valley(values)
    assert deepest_valley(values, least=found.strength - 0.1) == found
    assert deepest_valley(values, least=found.strength + 0.1) == NO_VALLEY
