import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

import clusterjury as cj
from benchmarks.drift import as_format_1, awkward, fitted, mixed
from clusterjury.criteria.two_samples import log_p_mean, log_p_more
from clusterjury.data import parts
from tests.invariants.doors import command
from tests.records.examples import EXAMPLES, SAVED, stand_in_encoder


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.normal(40, 10, n),
        "spend": rng.lognormal(size=n),
        "plan": rng.choice(["basic", "plus", "team"], n),
    }
    return pl.DataFrame(columns)


def texts(n, seed=0, first=0):
    words = np.array(
        [f"{a}{b}{c}word" for a in "klmnp" for b in "aeiou" for c in "bcdfghjklmnpqrs"]
    )
    ranks = np.random.default_rng(seed).zipf(1.3, (n, 15)) + first
    return [" ".join(each) for each in words[ranks % len(words)]]


@pytest.mark.parametrize(
    "table", [(980, 1000, 180, 200), (5, 5, 0, 300), (9, 20, 7, 50), (1, 9, 8, 9)]
)
def test_the_tail_bound_is_just_above_fishers(table):
    hits, n, old_hits, old_n = table
    exact = stats.hypergeom.sf(hits - 1, n + old_n, hits + old_hits, n)
    assert exact * (1 - 1e-9) <= np.exp(log_p_more(*map(np.array, table))) <= 1.1 * exact


def test_the_bound_on_means_is_above_the_permutation_test():
    rng = np.random.default_rng(0)
    old, new = stats.zscore(rng.lognormal(size=200)), 0.3 + stats.zscore(rng.normal(size=300))
    gaps = rng.permuted(np.tile(np.r_[old, new], (4000, 1)), axis=1) @ np.repeat(
        [-1 / 200, 1 / 300], [200, 300]
    )
    assert 0 < np.mean(np.abs(gaps) >= new.mean()) <= np.exp(log_p_mean(new, 200)) < 0.5


@pytest.mark.parametrize("draw", [mixed, awkward, lambda rng, n: mixed(rng, n, 150)])
def test_false_alarms_are_rare_after_a_fit_on_50_rows(draw):
    p_values = []
    for seed in range(25):
        frame = draw(np.random.default_rng(seed), 550)
        result = fitted(frame[:50])
        p_values += [[x.drift(frame[50:]).p_value for x in (result, as_format_1(result))]]
    assert np.all(np.sum(np.array(p_values) <= 0.1, axis=0) <= 3)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (pl.col("age") + 10, "'age' has more high values"),
        (pl.col("spend") / 10, "'spend' has more low values"),
        (pl.when(pl.col("spend") > 0.5).then("age").alias("age"), "'age' has more gaps"),
        (pl.col("plan").replace("team", "plus"), "'plan' is 'team' less often: 0% now, against 3"),
        (pl.col("plan").str.to_uppercase() + "2", "'plan' has more gaps or new values: 100% now"),
    ],
)
def test_the_column_that_moved_is_named(change, said, tmp_path):
    fitted(people(300), transform={"spend": "rank"}).save(tmp_path / "model.cj")
    model, new = cj.load(tmp_path / "model.cj"), people(1000, 1).with_columns(change)
    drift = model.drift(new)
    assert drift.columns == (change.meta.output_name(),) and said in str(drift)
    assert not drift.resembles and drift.p_value < 1e-6
    with pytest.warns(cj.DriftWarning, match=said):
        model.predict(new)
    new.write_csv(tmp_path / "new.csv")
    assert said in command("predict", tmp_path, tmp_path / "new.csv")[1]
    assert model.drift(people(1000, 1)).sentences == ()


def test_columns_that_stop_going_together_are_a_drift():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1300, 3)) + 2 * rng.normal(size=(1300, 1))
    result = fitted(rows[:300])
    drift = result.drift(rng.permuted(rows[300:], axis=0))
    assert result.drift(rows[300:]).resembles and not drift.resembles
    assert drift.columns == () and "rare mix" in str(drift)


def test_weighted_rows_resemble_both_their_like_and_their_population():
    population = people(12_000).with_columns(w=pl.when(pl.col("age") > 40).then(1).otherwise(5))
    sample = population.filter(pl.int_range(pl.len()) % pl.col("w") == 0)
    result = fitted(sample[:1000], weights="w")
    assert result.drift(sample[-1000:]).resembles and result.drift(population[-1000:]).resembles
    assert result.drift(sample[-1000:].with_columns(pl.col("age") + 10)).columns == ("age",)
    assert as_format_1(result).drift(sample).p_value is None


def test_counted_patterns_and_copies_are_not_taken_for_rows():
    def answers(n, seed, yes=0.15):
        said = np.random.default_rng(seed).random((n, 7)) < yes
        return pl.DataFrame(np.where(said, "yes", "no"))

    def counted(frame):
        return frame.group_by(pl.all(), maintain_order=True).len("n")

    result = fitted(counted(answers(50_000, 0)), frequencies="n")
    assert result.drift(answers(300, 1)).resembles
    assert result.drift(counted(answers(300, 1))).resembles
    assert not result.drift(counted(answers(1000, 1, yes=0.25))).resembles
    assert not result.drift(answers(1000, 1, yes=0.25)).resembles
    copies = fitted(pl.concat([people(60)] * 30))
    assert copies.drift(pl.concat([people(100, 1)] * 10)).resembles


def test_documents_counts_and_embeddings_are_tested_too():
    with stand_in_encoder():
        for reading in ({}, {"embed": "letters"}):
            result = fitted(texts(50), reading)
            assert result.drift(texts(1000, 1)).resembles
            assert not result.drift(texts(1000, 1, first=40)).resembles
    assert "kacword" in as_format_1(fitted(texts(200))).drift(texts(500, 1, first=40)).columns
    counts = np.random.default_rng(0).poisson(np.geomspace(0.05, 50, 40), (1300, 40))
    result = fitted(sparse.csr_array(counts[:300]), {"kind": "counts"})
    assert result.drift(sparse.csr_array(counts[300:])).resembles
    counts[:, 39] += 7
    assert result.drift(sparse.csr_array(counts[300:])).columns == ("x39",)


def test_a_model_of_format_1_tests_its_means_and_shares():
    generate, model = EXAMPLES["tied_mixed"][0], cj.load(SAVED / "1" / "tied_mixed.cj")
    rows = generate(np.random.RandomState(0), EXAMPLES["tied_mixed"][1])
    name = next(name for name, kind in rows.schema.items() if kind.is_float())
    assert model.record.margins is None and model.drift(rows).p_value == 1
    drift = model.drift(rows.with_columns(pl.col(name) + pl.col(name).std()))
    assert drift.columns == (name,) and "moved by +1 standard" in str(drift)


def test_where_nothing_can_be_tested_it_says_so():
    drift = cj.load(SAVED / "1" / "graph.cj").drift(
        EXAMPLES["graph"][0](np.random.RandomState(0), 40)
    )
    assert drift.p_value is None and "nothing to test" in str(drift)


@pytest.mark.parametrize("shift", [0, 10])
def test_data_in_sorted_parts_is_judged_as_a_whole(shift, tmp_path, monkeypatch):
    (result := fitted(people(300))).save(tmp_path / "model.cj")
    new = people(1000, 1).sort("age").with_columns(pl.col("age") + shift)
    (folder := tmp_path / "parts").mkdir()
    for at, part in enumerate(new.iter_slices(200)):
        part.write_csv(folder / f"{at}.csv")
    monkeypatch.setattr(parts, "IN_MEMORY_CELLS", 0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result.predict(folder)
    assert [each.category for each in caught] == [cj.DriftWarning] * bool(shift)
    assert ("'age'" in command("predict", tmp_path / "model.cj", folder)[1]) == bool(shift)


@pytest.mark.parametrize("n", [3, 300])
def test_no_rows_own_number_is_kept(n):
    rows = people(n)
    margins = pickle.loads(pickle.dumps(fitted(rows))).record.margins
    assert not np.isin(rows.select("age", "spend").to_numpy(), margins.cuts).any()


def test_one_row_or_none_that_is_usable_raises_no_alarm():
    result = fitted(people(300))
    assert result.drift(people(1, 1)).resembles
    assert result.drift(people(5).clear(5)).resembles
