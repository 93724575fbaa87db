"""Made-up tables with known classes."""

import numpy as np
import polars as pl

from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source


def table_of(data, **roles):
    return load_table(open_source(data), Roles.of(**roles)).table


def answers(rng, classes, columns=8, noise=0.15, levels=4):
    """Each class has its own answer to each question, replaced at random with chance `noise`."""
    own = (
        np.array([rng.permutation(max(levels, classes.max() + 1)) for _ in range(columns)]).T
        % levels
    )
    shape = (len(classes), columns)
    codes = np.where(rng.random(shape) < noise, rng.integers(levels, size=shape), own[classes])
    return pl.DataFrame({f"q{j}": np.array(list("pqrstuvw"))[codes[:, j]] for j in range(columns)})


def mixed(seed=0, rows=400, k=3, gaps=0.0):
    """(frame, classes): four categories and three numbers."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(k, size=rows)
    numbers = 4 * np.eye(max(k, 3))[classes, :3] + rng.normal(size=(rows, 3))
    frame = answers(rng, classes, 4).hstack(pl.DataFrame(numbers, schema=["x", "y", "z"]))
    holes = (pl.when(pl.Series(rng.random(rows) >= gaps)).then(name) for name in frame.columns)
    return frame.select(holes), classes
