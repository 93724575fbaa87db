"""Cells that could be read in two ways get the right value, or a stop that names the choice."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import clusterjury as cj
from clusterjury.data.formats.content import as_utf8
from clusterjury.data.loading import encode
from clusterjury.data.sources import open_source
from clusterjury.data.table import MISSING
from tests.tables import table_of

NOW = datetime.now(UTC).year
CLASSES = np.arange(120) % 3
POINTS = 8.0 * np.eye(4)[CLASSES] + np.random.default_rng(0).normal(size=(120, 4))


def values(table):
    return table.as_numbers().numbers[:, 0].tolist()


def dates(table):
    return [date(1970, 1, 1) + timedelta(days) for days in values(table)]


def in_years(*years):
    return [f"{15 + at % 3}/03/{year % 100:02}" for at, year in enumerate(years)]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv").write_text(text, "utf-8")
        return path

    return save


@pytest.mark.parametrize(
    "years",
    [
        [NOW - 72, NOW - 65, NOW - 61],
        [NOW - 70, 1999, 2004],
        [NOW - 3, NOW - 1, NOW],
        list(range(NOW - 95, 2005, 3)),
        list(range(1985, NOW + 3, 2)),
    ],
)
def test_the_century_of_short_years(years):
    table = table_of({"a": in_years(*years)}, types="dmy")
    assert [day.year for day in dates(table)] == years
    assert dates(encode(table.schema, {"a": in_years(years[0] - 1)}))[0].year == years[0] - 1


@pytest.mark.parametrize(
    ("cells", "kind", "first"),
    [
        (["14/03/55", "21/07/62"], None, date(1955, 3, 14)),
        (["3/14/55", "7/21/1962"], None, date(1955, 3, 14)),
        (["14-Mar-55", "1-Jul-62"], None, date(1955, 3, 14)),
        (["55-03-14", "62-07-21"], None, date(1955, 3, 14)),
        (["550314", "620721"], "%y%m%d", date(1955, 3, 14)),
        (["14/03/55", "21/07/62"], "dmy:2000", date(2055, 3, 14)),
        (["14 Mar 21", "1 Jul 22"], "date:1900", date(1921, 3, 14)),
        (["21-03-05", "22-11-17"], "ymd", date(2021, 3, 5)),
        (["14/03/21", "25/12/22"], None, date(2021, 3, 14)),
        (["04.03.21", "09.12.22"], None, date(2021, 3, 4)),
        ([f"21-03-{day:02}" for day in range(1, 29)], None, date(2021, 3, 1)),
        ([f"{day:02}-03-21" for day in range(1, 29)], None, date(2021, 3, 1)),
    ],
)
def test_dates_with_short_years(cells, kind, first):
    assert dates(table_of({"a": cells}, types=kind))[0] == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["21-03-05", "22-11-17"], "'a'.*dmy or ymd"),
        (["21/03/05", "22/11/17"], "'a'.*dmy or ymd"),
        (["21/03/01", "22/04/01"], "'a'.*dmy or ymd"),
        ([f"1 Mar {(NOW + ahead) % 100}" for ahead in (-1, 4)], f"'a'.*date:{NOW - 96}"),
        (["41k", "59k", "900"], "'a' mixes the units 'k' and none"),
        (["12%", "0.3", "0.15"], "'a' mixes the units '%' and none"),
        (["12 kg", "7 kg", "300"], "'a' mixes the units 'kg' and none"),
        ([f"{n}{'k' * (n % 3 == 0)}" for n in range(1, 40)], "'a' mixes the units"),
        ([f"${n}{'kM'[n % 2]}" for n in range(1, 40)], "'a' mixes the units 'M' and 'k'"),
        ([f"{n} {['kg', 'g'][n % 2]}" for n in range(1, 40)], "'a' mixes the units"),
    ],
)
def test_a_column_in_doubt_is_refused(cells, message):
    with pytest.raises(cj.InputError, match=message):
        table_of({"a": cells})


def test_a_plural_is_no_other_unit():
    cells = ["1 year", *(f"{n} years" for n in range(2, 15))]
    assert levels(cells) == tuple(cells)


def test_a_few_numbered_people_are_withheld():
    assert levels(["CUST-1", "CUST-2"]) == ("(withheld 1)", "(withheld 2)")


def test_weights_and_ratings_are_in_one_unit_too():
    with pytest.raises(cj.InputError, match="'w' mixes the units"):
        table_of({"a": [1.5, 2.5, 4], "w": ["50%", "0.3", "20%"]}, weights="w")
    with pytest.raises(cj.InputError, match="'rating' mixes the units"):
        cj.cocluster({"user": list("aab"), "item": list("xyx"), "rating": ["5%", "0.3", "9%"]})


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$ 1,200.50", " $ -   ", "$ (3.00)", "$-"], [1200.5, 0, -3, 0]),
        (["1.200,50 €", "- €", "3,00 €"], [1200.5, 0, 3]),
        (["$1,200", "950", "7"], [1200, 950, 7]),
        (["12%", "0", "7%"], [12, 0, 7]),
        (["5 m²", "7 m²", "9 m²"], [5, 7, 9]),
    ],
)
def test_signs_that_leave_no_doubt(cells, numbers):
    assert values(table_of({"a": cells})) == numbers


def test_a_first_row_of_accounting_zeros_is_data(saved):
    assert values(table_of(saved("a,b\n$ -,$ -\n" + "$ 1,$ 2\n$ 3,$ 5\n" * 4)))[:2] == [0, 1]


@pytest.mark.parametrize(
    ("unit", "new"), [("k", "900"), ("k", 900), ("%", 0.12), ("", "12%"), (" $", "5 €")]
)
def test_new_rows_in_another_unit_are_refused(unit, new):
    schema = table_of({"a": [f"{n * n}{unit}" for n in range(1, 30)]}).schema
    with pytest.raises(cj.InputError, match="'a' mixes the units"):
        encode(schema, {"a": [new]})


COMMAS = "price;kg\n" + "".join(f"{100 + n * n};{n},5\n" for n in range(30))
POINTED = COMMAS.replace(",", ".")
WHOLE = COMMAS.replace(",", "")


@pytest.mark.parametrize(
    ("fitted", "new", "price"),
    [
        (COMMAS, "1.010;5", 1010),
        (COMMAS, "1.010;5,1\n1010;5,1", 1010),
        (COMMAS, "1,010;5,1", 1.01),
        (COMMAS, "1.010;5\n7.5;5", 1.01),
        (COMMAS, "1.010;5.1", None),
        (POINTED, "1.010;5", 1.01),
        (POINTED, "1,010;5", 1010),
        (POINTED, "1.010;5,1", None),
        (WHOLE, "1.010;5,1", 1010),
        (WHOLE, "1.010;5", None),
    ],
)
def test_the_decimal_mark_of_new_rows(saved, fitted, new, price):
    schema = table_of(saved(fitted)).schema
    new = saved(f"price;kg\n{new}\n")
    if price is None:
        with pytest.raises(cj.InputError, match=r"'price'.*decimals or thousands"):
            encode(schema, new)
    else:
        assert values(encode(schema, new))[0] == price


def test_thousands_that_are_grouped_only_sometimes(saved):
    assert values(table_of(saved("price;kg\n1.015;5,1\n1020;5,2\n3;1,5\n"))) == [1015, 1020, 3]


def test_a_file_with_two_conventions_is_read_again_as_at_the_fit(saved):
    table = table_of(path := saved("price,kg\n3.750,5.1\n950,5.2\n12.125,1.5\n"))
    assert values(table) == values(encode(table.schema, path)) == [3750, 950, 12125]


def levels(cells, **others):
    return table_of({"a": cells * 3} | {n: c * 3 for n, c in others.items()}).schema.coded[0].levels


def test_na_is_namibia_only_among_countries():
    assert levels(["NA", "ZA", "BW"]) == ("NA", "ZA", "BW")
    assert levels(["Na", "Mg", "K"]) == ("Na", "Mg", "K")
    assert levels(["NA", "NY", "TX"]) == ("NY", "TX")
    assert levels(["NA", "ZA", "BW"], size=["1.5", "NA", "2"]) == ("ZA", "BW")
    assert table_of({"a": ["NA", "ZA", "BW"] * 3}, missing="NA").codes[0, 0] == MISSING


@pytest.mark.parametrize(
    "cells", [["AA", "Aa", "aa"], ["RR", "rr"], ["A/a", "a/a"], ["AaBb", "aabb"]]
)
def test_genotypes_keep_their_case(cells):
    assert levels(cells) == tuple(cells)


def test_case_is_otherwise_folded_and_a_new_genotype_is_new():
    assert levels(["US", "us", "Us", "UK"]) == ("US", "UK")
    schema = table_of({"a": ["AA", "Aa"] * 3}).schema
    assert encode(schema, {"a": ["Aa", "aa"]}).codes[:, 0].tolist() == [1, MISSING]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Málaga León Coruña", "cp1252"),
        ("£1 £25 12°C 70m²", "cp1252"),
        ("Łódź Kraków Gdańsk", "cp1250"),
        ("Москва Казань Самара", "cp1251"),
        ("東京 大阪 名古屋", "cp932"),
    ],
)
def test_a_few_words_among_many_figures_show_the_code_page(words, encoding):
    text = pd.DataFrame(POINTS).assign(city=np.resize(words.split(), 120)).to_csv()
    assert as_utf8(text.encode(encoding)).decode() == text


def test_a_code_page_in_doubt_is_refused(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("a,b\nİstanbul,Muğla\nEskişehir,x\n".encode("cp1254"))
    with pytest.raises(cj.InputError, match=r"could be in .* Give its encoding"):
        open_source(path)
    assert open_source(path, encoding="cp1254").frame.row(0)[1] == "Muğla"


@pytest.mark.parametrize("fitted", [[0, 1, 2, 3], [3, 2, 1, 0]])
@pytest.mark.parametrize(
    "fit",
    [
        lambda frame: cj.cluster(frame, 3),
        lambda frame: cj.cluster(frame, 3, kind="counts"),
        lambda frame: cj.Mixture(3).fit(frame),
        lambda frame: cj.KMeans(3).fit(frame),
        lambda frame: cj.InformationBottleneck(3).fit(frame),
    ],
)
def test_columns_labelled_by_numbers_are_matched_by_label(fit, fitted):
    frame = pd.DataFrame((3 * np.abs(POINTS)).round(), columns=fitted)
    model = fit(frame)
    expected = model.predict(frame)
    assert len(set(expected)) == 3
    for new in (frame[fitted[::-1]], frame.to_numpy()):
        assert np.array_equal(model.predict(new), expected)


def test_numbered_columns_that_agree_only_in_part_are_refused():
    schema = table_of(pd.DataFrame(POINTS, columns=[1, 2, 3, 4])).schema
    with pytest.raises(cj.InputError, match="lacks '4'"):
        encode(schema, pd.DataFrame(POINTS))


@pytest.mark.parametrize("index", [range(120), range(500, 620), [f"r{n}" for n in range(120)]])
def test_series_follow_their_index(index):
    frame, labels = pd.DataFrame(POINTS, index), pd.Series(CLASSES, index)
    shuffled = labels.sample(frac=1, random_state=0)
    for given in (shuffled, {"one": shuffled}, shuffled.to_frame(), pd.Series(CLASSES)):
        (read,) = cj.audit(frame, given, effort="low").subject.labelings.values()
        assert np.array_equal(read.codes, CLASSES)
    assert cj.consensus([labels, shuffled]).agreement_before == 1
    assert np.array_equal(cj.cluster(frame, 1, frequencies=shuffled).job.data.weights, CLASSES)
    assert open_source({"a": labels, "b": shuffled}).frame["b"].to_list() == CLASSES.tolist()


def test_an_index_in_doubt_is_refused():
    frame = pd.DataFrame(POINTS).sample(frac=1, random_state=0)
    for index in (range(120), range(5, 125)):
        with pytest.raises(cj.InputError, match="differ in their index"):
            cj.audit(frame, pd.Series(CLASSES, index))


def test_a_matrix_keeps_the_numbers_that_label_its_rows():
    users = 10 * np.arange(1, 121)
    frame = pd.DataFrame(np.abs(np.tile(POINTS, 2)).round(), users, list("abcdefgh"))
    assert cj.cocluster(frame, 3, 2, kind="counts").row_ids.tolist() == users.tolist()


@pytest.mark.parametrize("names", [list(range(120)), [f"r{n}" for n in range(120)]])
def test_distances_follow_their_labels_and_may_be_rounded(names):
    exact = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
    frame = pd.DataFrame(exact - 4e-16, names, names)
    result = cj.cluster(frame[names[::-1]], 3, kind="distances")
    assert np.array_equal(result.labels, cj.cluster(exact, 3, kind="distances").labels)
    assert np.array_equal(result.predict(frame[names[1:] + names[:1]]), result.labels)
    with pytest.raises(cj.InputError, match="negative"):
        cj.cluster(exact - 0.01, kind="distances")


def test_other_amounts_may_be_rounded_below_zero_too():
    links = (CLASSES[:, None] == CLASSES) - 4e-16
    assert cj.cluster(links, kind="graph").k == cj.cluster(links, 3, kind="counts").k == 3
    assert table_of(POINTS, weights=links[0]).weights[1] == 0


WHO = np.random.default_rng(1).integers(40, size=120)


@pytest.mark.parametrize(
    ("name", "cells", "is_identifier"),
    [
        ("customer_no", WHO * 37, True),
        ("subjectId", WHO % 6, True),
        ("mobile", 612_000_000 + WHO * 991, True),
        ("a", [f"(555) 010-{i % 4:04}" for i in WHO], True),
        ("a", [f"10.0.0.{i % 5}" for i in WHO], True),
        ("a", [f"x{chr(97 + i % 20)}{chr(97 + i // 20)}" for i in WHO], True),
        ("a", [f"town {i % 30}" for i in range(120)], False),
        ("region_id", [f"R{i % 4}" for i in WHO], False),
        ("email", np.array(["daily", "weekly", "never"])[WHO % 3], False),
        ("income", np.array(["10000-19999", "20 000 - 29 999", "under 10000"])[WHO % 3], False),
    ],
)
def test_identifiers_that_repeat(name, cells, is_identifier):
    schema = table_of({name: cells, "x": POINTS[:, 0], "plan": CLASSES}).schema
    assert (name in schema.set_aside) == is_identifier


def test_a_type_shows_a_category_that_looked_like_an_identifier():
    data = {"store_id": [f"S{i % 30}" for i in range(120)], "x": POINTS[:, 0]}
    assert table_of(data, types={"store_id": "category"}).schema.coded[0].levels[0] == "S0"


def test_one_rows_own_figure_is_no_level():
    assert table_of({"a": [1, 2, 3] * 20 + [4711]}).schema.columns[0].type == "number"
    assert table_of({"a": [1, 2, 3] * 20 + [5]}).schema.columns[0].type == "ordered"
