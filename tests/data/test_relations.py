import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from clusterjury.data.ids import IdIndex, code_ids
from clusterjury.data.relations import from_networkx, read_pairs, read_relation
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source


def read(data, kind=None, rows=None, columns=None, value=None, **roles):
    return read_relation(open_source(data), Roles.of(**roles), kind, rows, columns, value)


SPELLINGS = [
    np.array([10, 9, 10, -3]),
    np.array([10.0, 9, 10, -3], np.float32),
    pl.Series(["10", " 9", "10.0", "-3"]),
    pl.Series(["010", "009", "010", "-3"]),
    pl.Series(["10", "9", "10", "-3"], dtype=pl.Categorical),
]


@pytest.mark.parametrize("fitted", SPELLINGS)
@pytest.mark.parametrize("asked", SPELLINGS)
def test_ids_match_however_they_are_written(fitted, asked):
    codes, ids = code_ids(fitted)
    assert codes.tolist() == IdIndex.of(ids, 0).look_up(asked).tolist() == [2, 1, 2, 0]


def test_ids_that_the_data_tells_apart_stay_apart():
    index = IdIndex.of(code_ids(pl.Series(["7", "007", "b"]))[1], 0)
    assert index.look_up(pl.Series(["007", "7", "07", None, " ", "b"])).tolist() == [
        0,
        1,
        -1,
        -1,
        -1,
        2,
    ]
    huge = np.array([2**63 + 1, 2**63 + 2, 2**63 + 1], np.uint64)
    assert code_ids(huge)[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("data", "kind", "values"),
    [
        (
            {"userId": [1, 2], "movieId": [5, 5], "rating": [4, 1], "time": [8, 9]},
            "ratings",
            [4, 1],
        ),
        ({"doc": ["a", "b"], "word": ["x", "y"], "n": [4, 1]}, "counts", [4, 1]),
        ({"shop": ["a", "b"], "brand": ["x", "y"]}, "counts", [1, 1]),
        ({"source": [1, 2], "target": [2, 3], "weight": [0.5, 2]}, "graph", [0.5, 2]),
        ({"from": [1, 2], "to": [2, 3], "year": [1990, 1991]}, "graph", [1, 1]),
        (np.array([[0, 3], [2, 0]]), "counts", [3, 2]),
        (np.array([[0, np.nan], [2, 5]]), "ratings", [0, 2, 5]),
        (sparse.coo_matrix([[0, 3], [2, 0]]), "counts", [3, 2]),
        ({"name": ["b", "a"], "x": ["1,5", ""], "y": ["2", "3,5"]}, "ratings", [1.5, 2, 3.5]),
    ],
)
def test_the_data_shows_its_kind(data, kind, values):
    relation = read(data)
    assert (relation.kind, relation.entries.values.tolist()) == (kind, values)


def test_stray_spaces_make_no_new_id():
    assert code_ids(pl.Series(["a b", "a\u00a0b", " a b", "ab"]))[0].tolist() == [0, 0, 0, 1]


def test_an_array_of_triples_is_not_taken_for_a_matrix_of_ratings():
    triples = np.random.default_rng(0).integers([40, 30, 5], size=(300, 3))
    assert read(triples, "ratings").entries.values.tolist() == triples[:, 2].tolist()


def test_blank_lines_are_counted_and_words_are_refused():
    table = {"user": ["a", None, "b", "c"], "item": [1, 2, 3, 4], "rating": ["4", "5", "NA", "2"]}
    assert "(2 of them)" in read(table).notes[-1]
    table["rating"][2] = "good"
    with pytest.raises(ValueError, match="row 3 has 'good'"):
        read(table)
    assert len(read(table, missing="good").entries) == 2


def test_three_columns_of_numbers_are_not_guessed_at():
    frame = pd.DataFrame(np.arange(90).reshape(30, 3), columns=list("abc"))
    with pytest.raises(ValueError, match="pairs or a matrix"):
        read(frame)
    assert len(read(frame, "ratings", "a", "b", "c").entries) == 30


def test_every_form_of_a_graph_gives_the_same_matrix():
    graph = nx.karate_club_graph()
    matrix = nx.to_numpy_array(graph)
    edges = nx.to_pandas_edgelist(graph)
    mirrored = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    names = [f"n{node}" for node in graph]
    shuffled = pd.DataFrame(matrix, index=names, columns=names)[names[::-1]]
    forms = [
        matrix,
        np.triu(matrix),
        sparse.csr_array(matrix),
        edges,
        mirrored,
        edges.to_numpy(),
        shuffled,
    ]
    for relation in [from_networkx(graph), *(read(form, "graph") for form in forms)]:
        assert not relation.graph().directed
        np.testing.assert_array_equal(relation.graph().outgoing.toarray(), matrix)


def test_repeated_edges_add_up_and_loops_are_dropped():
    graph = read({"source": list("aabcc"), "target": list("bbacb")}).graph()
    assert graph.directed
    assert graph.outgoing.toarray().tolist() == [[0, 2, 0], [1, 0, 0], [0, 1, 0]]


def test_pairs_are_found_by_name_before_position():
    swapped = open_source({"item": [1], "user": [2]})
    assert [column[0] for column in read_pairs(swapped, ["user", "item"])] == [2, 1]
    with pytest.raises(ValueError, match="lack the column 'user'"):
        read_pairs(open_source({"item": [1], "person": [2]}), ["user", "item"])
