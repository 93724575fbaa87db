import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.tickets import tickets
from clusterjury import InputError
from clusterjury.data.documents import encode_counts, load_counts, load_documents
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.data.text.tokens import tokenize
from tests.corpora import as_texts, planted


def words_of(text):
    tokens = tokenize(pl.Series([text]))
    return [tokens.words[int(code)] for code in tokens.codes if code >= 0]


def load(data, **roles):
    return load_documents(open_source(data), Roles.of(**roles))


def words_left(counts, row):
    return {counts.vocabulary.name(word) for word in counts.matrix[[row]].indices}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Crème brûlée, CAFE\u0301!", ["crème", "brûlée", "café"]),
        ("Привет, МИР", ["привет", "мир"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("我爱北京。好", ["我爱", "爱北", "北京", "好"]),
        ("ｉPhoneを買う", ["iphone", "を買", "買う"]),  # noqa: RUF001
        ("กินข้าว", ["กิน", "นข้", "ข้า", "าว"]),
        ("<p class='a'>error&nbsp;404</p> in 20250101", ["error", "404", "in"]),
        ("if a < b and c > d", ["if", "a", "b", "and", "c", "d"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(text) == words


def test_quoted_lines_and_forwarded_messages_are_marked():
    texts = ["own\n> theirs\nown\n-----Original Message-----\ntheirs", "own"]
    tokens = tokenize(pl.Series(texts))
    assert tokens.quoted[tokens.codes >= 0].tolist() == [False, True, False, True, False]


@given(st.lists(st.text(), min_size=1, max_size=6))
def test_a_document_is_counted_the_same_alone_and_in_any_batch(texts):
    texts = [*texts, *texts, "a b", "a b"]
    counts = load(texts).counts
    for row, text in enumerate(texts):
        alone = encode_counts(counts.vocabulary, [text])
        assert (alone.stressed != counts.stressed[[row]]).nnz == 0


def test_boilerplate_goes_and_the_message_stays():
    texts, _ = tickets(1500, 6)
    counts = load(texts).counts
    uses = dict(zip(counts.vocabulary.words, counts.matrix.sum(axis=0), strict=True))
    for word in ("confidential", "regards", "screenshot", "priority", "ltd", "environment"):
        assert uses[word] < 15
    for row in range(20):
        message = set(words_of(texts[row].split("\n\n")[1])) & set(uses)
        assert len(message - words_left(counts, row)) <= 2


def test_a_stock_sentence_that_goes_with_one_topic_stays():
    counts, topics = planted(600, length=15, strength=0.8)
    stock = "\nthe printer on the second floor is out of paper"
    texts = [
        text + stock * int(topic == 0) for text, topic in zip(as_texts(counts), topics, strict=True)
    ]
    assert "printer" in words_left(load(texts).counts, int(np.argmax(topics == 0)))


def test_documents_made_only_of_stock_sentences_keep_them():
    rng = np.random.default_rng(0)
    sentences = [[" ".join(f"t{t}s{s}w{w}" for w in range(8)) for s in range(6)] for t in range(3)]
    texts = [
        "\n".join([*rng.choice(sentences[row % 3], 2, replace=False), f"n{rng.integers(40)}"])
        for row in range(300)
    ]
    assert load(texts).counts.lengths.min() >= 16


def test_other_columns_describe_unless_columns_names_them():
    counts, topics = planted(60)
    frame = pl.DataFrame({"body": as_texts(counts), "team": np.array(list("abcd"))[topics]})
    frame = frame.with_columns(title=pl.lit("w1 w2"), price=pl.Series(np.linspace(0, 1, 60)))
    loaded = load(frame, text=["title", "body"])
    assert [column.name for column in loaded.describe.schema.columns] == ["team", "price"]
    assert loaded.counts.vocabulary.prose.stress == (4, 1)
    tagged = load(frame, text="body", columns=["team", "price"], ignore="title")
    assert tagged.describe is None
    assert f"team={frame['team'][0]}" in words_left(tagged.counts, 0)
    assert (encode_counts(tagged.counts.vocabulary, frame).matrix != tagged.counts.matrix).nnz == 0


def test_equal_rows_merge_with_their_weights():
    counts = load_counts(open_source(sparse.csr_array([[1, 2], [2, 1], [1, 2]])), Roles()).counts
    rows, place = counts.distinct()
    assert rows.weights[place].tolist() == [2, 1, 2]
    assert (rows.matrix[place] != counts.matrix).nnz == 0


def test_named_columns_are_matched_by_name():
    frame = pl.DataFrame({"a": [1, 0], "b": [2, 3], "id": [7, 8]})
    counts = load_counts(open_source(frame), Roles.of(id="id")).counts
    assert encode_counts(counts.vocabulary, frame.select("b", "a")).matrix.toarray()[0, 1] == 2
    with pytest.raises(InputError, match="lacks"):
        encode_counts(counts.vocabulary, frame.select("b"))


@pytest.mark.parametrize(("cells", "message"), [([[1, -1]], "negative"), ([[0, 0]], "zero")])
def test_what_is_no_count_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        load_counts(open_source(np.array(cells)), Roles())
