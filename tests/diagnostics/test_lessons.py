"""The examples assert their own lessons."""

import runpy
from pathlib import Path

import pytest

LESSONS = ["circle", "concentric_circles", "stable_at_the_wrong_k", "gaussian_ring", "cubes"]


@pytest.mark.parametrize("lesson", LESSONS)
def test_lesson(lesson):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{lesson}.py"))
