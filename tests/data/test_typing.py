from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from clusterjury.data.loading import encode, is_mostly_prose, load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.table import MISSING
from clusterjury.records import archive
from clusterjury.runtime.errors import InputError

RANDOM = np.random.default_rng(0)
N = 240
OTHER = RANDOM.normal(size=N)


def load(data, **options):
    return load_table(open_source(data), Roles.of(**options))


def typed(cells, name="a", **options):
    """The type of a column beside a measurement, or why it is set aside."""
    schema = load({name: np.resize(cells, N), "other": OTHER}, **options).table.schema
    return schema.set_aside.get(name) or schema.columns[0].type


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (RANDOM.normal(size=N), "number"),
        (RANDOM.permutation(10_000)[:N], "number"),
        (RANDOM.integers(18, 80, N), "number"),
        (RANDOM.integers(0, 11, N), "ordered"),
        (RANDOM.integers(0, 2, N), "category"),
        (RANDOM.negative_binomial(3, 0.4, N), "count"),
    ],
)
@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1000, 0), (0.1, 0), (1, 273.15)])
def test_numbers_are_typed_whatever_their_unit(cells, expected, factor, offset):
    assert typed(cells * factor + offset) == expected


def test_counts_are_the_same_in_any_unit():
    counts = np.r_[0, RANDOM.negative_binomial(3, 0.4, N)]
    table = load(counts * 0.1 + 273.15).table
    assert np.array_equal(table.schema.columns[0].counts(table.numbers[:, 0]), counts)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("a", [f"C{i}" for i in range(N)], "identifier"),
        ("a", [f"{i * 7:05d}" for i in range(N)], "identifier"),
        ("a", RANDOM.permutation(N) + 1001, "numbers the rows"),
        ("customerId", RANDOM.integers(0, 10**6, N), "identifier"),
        ("a", [f"the parcel came {i} days late and was damaged" for i in range(N)], "free text"),
        ("a", [3.5], "same value"),
        ("a", ["", "NA"], "no values"),
    ],
)
def test_columns_are_set_aside_with_a_reason(name, cells, reason):
    assert reason in typed(cells, name)


@pytest.mark.parametrize(
    "levels",
    [
        ("Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree"),
        ("very dissatisfied", "somewhat satisfied", "very satisfied"),
        ("Never", "Sometimes", "Always"),
        ("1 Extremely well", "2 Quite well", "10 Not at all"),
        ("Under 18", "18-24", "25-34", "65+"),
    ],
)
def test_wordings_are_put_in_order(levels):
    column = load({"a": [levels[1], *levels[::-1]] * 5}).table.schema.columns[0]
    assert (column.type, column.levels) == ("ordered", levels)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12", "-3.25"], [1234.5, 12, -3.25]),
        (["1.234,5", "12", "\u22123,25"], [1234.5, 12, -3.25]),
        (["1\u00a0234,5", "(7)", "3-"], [1234.5, -7, -3]),
        (["$1,200", "-$5", "$950"], [1200, -5, 950]),
        (["3.750", "950", "12.125"], [3750, 950, 12125]),
        (["3.750", "0.950", "12.125"], [3.75, 0.95, 12.125]),
        (["12%", "7.5 %", "n/a", "1%"], [12, 7.5, np.nan, 1]),
        (["12 kg", "7 kg", "-", "1 kg"], [12, 7, np.nan, 1]),
        (["2024-01-31", "1970-01-02T12:00:00Z", "2 Jan 1970"], [19753, 1.5, 1]),
        (["13/01/1970", "02/01/1970 6:00 PM", "3/1/70"], [12, 1.75, 2]),
        (["01/13/1970", "02/01/1970", "1970-01-01 01:00+01:00"], [12, 31, 0]),
    ],
)
def test_written_numbers_and_dates(cells, numbers):
    table = load({"a": cells}).table
    np.testing.assert_allclose(table.numbers[:, 0], numbers)
    alone = [encode(table.schema, {"a": [cell]}).numbers[0, 0] for cell in cells]
    np.testing.assert_array_equal(alone, table.numbers[:, 0])


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([*map(str, range(50)), "about 5"], {}, "row 51 has 'about 5'"),
        (["01/02/2024", "03/04/2024"], {}, "dmy or mdy"),
        (["$5", "€6", "$7"], {}, "mixes the units"),
        ([1.0, 2.0, np.inf], {}, "inf in row 3"),
        ([1.5, 2.0], {"types": "count"}, "not a count"),
        (["x", "y"], {"types": "number"}, "row 1 has 'x'"),
        (["x", "y", "z"], {"types": "ordered"}, "low to high"),
        (["x", "y", "z"], {"types": {"age": ["x", "y"]}}, "leave out"),
        ([1, 2], {"types": "nominal"}, "give one of"),
        ([1, 2], {"ignore": "Aeg"}, "Did you mean 'age'"),
        ([1, 2], {"weights": [1, -1]}, "-1 in row 2"),
        ([1, 2], {"frequencies": [1]}, "each of the 2 rows"),
        ([1, 2], {"columns": "age", "id": "age"}, "both columns and id"),
    ],
)
def test_errors_name_the_cause(cells, options, message):
    with pytest.raises(InputError, match=message):
        load({"age": cells}, **options)


def test_spellings_of_one_answer_and_of_no_answer():
    table = load(
        {"a": ["None", " none.", "Some", "None", "NA", "?", None, "98 Refused"] * 3}, missing=98
    ).table
    assert table.schema.columns[0].levels == ("None", "Some")
    assert table.codes[:8, 0].tolist() == [0, 0, 1, 0] + [MISSING] * 4
    assert load({"a": ["NA", "EU"] * 3}).table.schema.columns[0].levels == ("NA", "EU")


def test_declared_types_and_missing_codes():
    data = {"a": [1, 2, 3, 99] * 5, "b": list("xyzx") * 5}
    table = load(data, types={"a": "category", "b": ["z", "y", "x"]}, missing={"a": 99}).table
    assert [c.levels for c in table.schema.columns] == [("1", "2", "3"), ("z", "y", "x")]
    assert table.codes[:4].tolist() == [[0, 2], [1, 1], [2, 0], [MISSING, 2]]
    assert table.as_numbers().numbers.shape[1] == 0
    assert encode(table.schema, {"a": [2.0], "b": ["Z"]}).codes.tolist() == [[1, 0]]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "rank": pd.Categorical(["b", "c", "a", None], ["c", "b", "a"], ordered=True),
            "code": pd.Categorical([7, 8, 9, 7]),
            "gaps": pd.array([1, None, 30, 4], "Int64"),
            "words": np.array(["x", np.nan, pd.NA, "y"], object),
            "flag": pd.array([True, None, False, True], "boolean"),
            "when": pd.to_datetime(["1970-01-02", None, "1970-01-03", "1970-01-04"], utc=True),
            "day": [date(1970, 1, 2), None, date(1970, 1, 3), date(1970, 1, 4)],
            "lists": [[1.5], [2.5], [], [3.5]],
        }
    )
    table = load(pd.concat([frame] * 3)).table
    kinds = ["ordered", "category", "ordered", "category", "category", "date", "date"]
    assert [column.type for column in table.schema.columns] == kinds
    assert table.schema.columns[0].levels == ("c", "b", "a")
    assert table.codes[1].tolist() == [0, 1, MISSING, MISSING, MISSING]
    np.testing.assert_array_equal(table.numbers[:2], [[1, 1], [np.nan] * 2])


def test_a_name_is_never_read_as_a_pattern():
    table = load({"*": ["$1", "$2", "$4"], "^a.*$": list("xyx")}).table
    assert (table.numbers[:, 0].tolist(), table.codes[:, 0].tolist()) == ([1, 2, 4], [0, 1, 0])


def test_prose_with_little_beside_it_is_a_list_of_documents():
    data = {"note": [f"the parcel came {i} days late and was damaged" for i in range(N)]}
    data |= {"key": range(N), "team": ["a", "b"] * (N // 2)}
    assert is_mostly_prose(open_source(data), Roles.of())
    assert not is_mostly_prose(open_source(data | {"size": OTHER}), Roles.of())
    assert not is_mostly_prose(open_source(data), Roles.of(ignore="note"))


def test_roles_split_the_columns():
    data = {name: RANDOM.normal(size=9) for name in "abcde"} | {"key": ["007"] * 9}
    loaded = load(data, id="key", describe="b", covariates=["c"], target=3, ignore="e")
    tables = (loaded.table, loaded.describe, loaded.covariates, loaded.target)
    assert [[c.name for c in table.schema.columns] for table in tables] == [list(x) for x in "abcd"]
    assert loaded.ids["key"][0] == "007"


def test_commas_separate_names_unless_they_are_part_of_one():
    names = ("a", "b", "a,b", "c")
    assert Roles.of(ignore=["a,b", "c, b"]).find("ignore", names) == ("a,b", "c", "b")


def test_new_rows_use_the_frozen_coding(tmp_path):
    roles = Roles.of(ignore=["skip"], types={"a": "category"}, weights=np.ones(12))
    data = {"skip": range(12), "a": list("xyz") * 4, "b": [10, 20, 40] * 4}
    archive.write(tmp_path / "roles", roles)
    archive.write(tmp_path / "schema", load_table(open_source(data), roles).table.schema)
    assert archive.read(tmp_path / "roles").ignore == ("skip",)
    schema = archive.read(tmp_path / "schema")
    new = encode(schema, pl.DataFrame({"b": [33.0, None], "extra": [0, 0], "a": ["z", "w"]}))
    assert (new.codes.tolist(), new.unseen) == ([[2, 2], [MISSING, MISSING]], {"a": 1})
    assert encode(schema, [[0, "y", 10]]).codes.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="lacks 'b'"):
        encode(schema, {"a": ["x"]})


def test_an_array_of_measurements_is_not_copied():
    points = RANDOM.normal(size=(50, 3))
    assert np.shares_memory(load(points).table.numbers, points)


def test_few_valued_numbers_can_be_recovered():
    pixels = np.c_[RANDOM.integers(0, 2, N) * 16, OTHER, RANDOM.integers(0, 5, N)]
    pixels[3, 2] = np.nan
    np.testing.assert_array_equal(load(pixels).table.as_numbers().numbers, pixels)


def test_rows_that_are_all_alike_are_one_distinct_row():
    table = load([[1.5, "x"]] * 4).table
    assert table.usable.all()
    assert table.distinct()[0].weights.tolist() == [4]


@pytest.mark.parametrize("odd", [np.nan, pd.NA, pd.NaT, None, 3, b"b", "\ud800"])
def test_any_object_can_follow_a_word(odd):
    table = load(pd.DataFrame({"a": pd.Series(["a", odd, "b"] * 5, dtype=object)})).table
    assert table.schema.columns[0].levels in (("a", "b"), ("a", "3", "b"))
