import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as scipy_io
from scipy import sparse

from clusterjury.data import limits, sources
from clusterjury.data.export import write_frame
from clusterjury.data.formats import delimited
from clusterjury.data.loading import load_table
from clusterjury.data.roles import Roles
from clusterjury.data.sources import open_source
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import check_not_input

CITIES = ["Zürich", "São Paulo", "Málaga"]
ROWS = [[f"{i:04d}", CITIES[i % 3], f"{1000 + 7.25 * i * i}", f"{i * 37 % 101}"] for i in range(30)]
HEADER = "id,city,spend,visits\n"
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = HEADER + BODY
COUNTS = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 0], [4, 0, 0]])


@pytest.fixture
def opened(tmp_path):
    def write_and_open(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(path, **options)

    return write_and_open


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return content.getvalue()


SAVED = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "single quotes": CLEAN.replace("São Paulo", "'São Paulo'"),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers,,,\nYear:,2024,,\n,,,\n" + CLEAN,
    "questions": HEADER + "Number,Where?,How much?,How often?\n" + BODY,
    "blank lines": CLEAN.replace("\n0003", "\n\n  \n0003") + "\n,,,\n",
    "total": CLEAN + "Total,,92023.75,1400\n",
    "footnote": CLEAN + "\nSource: made up\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(table=CLEAN),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("large", [False, True])
def test_a_table_is_the_same_however_it_was_saved(opened, way, large, monkeypatch):
    if large:
        monkeypatch.setattr(sources, "LARGE_BYTES", 0)
        monkeypatch.setattr(sources, "HEAD_BYTES", 400)
    assert_is_the_table(opened(SAVED[way]))


def assert_is_the_table(source):
    loaded = load_table(source, Roles.of(id="id"))
    assert [column.name for column in loaded.table.schema.columns] == ["city", "spend", "visits"]
    assert loaded.table.schema.columns[0].levels == tuple(CITIES)
    assert loaded.table.numbers.tolist() == [[float(cell) for cell in row[2:]] for row in ROWS]
    assert loaded.ids["id"].to_list() == [row[0] for row in ROWS]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        (BODY, ("x0", "x1", "x2", "x3"), 30),
        ("y,n\nn,y\ny,y\nn,n\n", ("x0", "x1"), 4),
        ("0,1\n0,2\n1,2\n", ("x0", "x1"), 3),
        ("1.5  2\n 3 4.5\n", ("x0", "x1"), 2),
        ("0,1\n0.5,2.5\n1.5,2.25\n", ("0", "1"), 2),
        ("land,2019,2020\nx,1.5,2\ny,3,4\n", ("land", "2019", "2020"), 2),
        (",a\n0,1.5\n1,2.5\n", ("unnamed_0", "a"), 2),
        ("a,b\nr1,1,2\nr2,3,4\nr3,5,6\n", ("unnamed_0", "a", "b"), 3),
        ("a,a,a_2\n1,2,3\n", ("a", "a_3", "a_2"), 1),
        ("a,t\n" + "1,x|y|z|w\n4,x|y|z|v\n" * 15, ("a", "t"), 30),
        ('a\tb\n1\t"open\n2\tx\n3\t5" nail\n', ("a", "b"), 3),
        ('a\tb\n1\t"two\nlines"\n2\tx\n', ("a", "b"), 2),
        ("sex,a,b\nm,refused,unsure\n" + "m,1,2\nf,2,1\n" * 9, ("sex", "a", "b"), 19),
        ("size\n1,5\n2,25\n3\n", ("size",), 3),
        ("a,b\n1,2\n,\n3,4\n", ("a", "b"), 3),
        ("a,b,c,d\n1,,,\n1,2,3,4\n5,6,7,8\nx y,,,\n", ("a", "b", "c", "d"), 4),
        ("a,b,c,d,e\nx,,,,\n,,,,\ny,,,,\nx,,,,\ny,u,v,w,z\n", ("a", "b", "c", "d", "e"), 5),
        ('a,b\n1,"x\n\ny, ""z"""\n2,5" nail\n', ("a", "b"), 2),
    ],
)
def test_the_header_and_the_rows_are_found(opened, text, names, n_rows):
    source = opened(text)
    assert (source.names, source.n_rows) == (names, n_rows)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("names", [["text"], ["text", "n"]])
def test_marks_inside_prose_are_no_separators(opened, separator, names):
    texts = ["a | b | c\n" * 900 + "one, two", "it's so; 'tis", "plain", "plain", '"x"; y, z'] * 4
    frame = pl.DataFrame({"text": texts, "n": ["7"] * 20})[names]
    assert opened(frame.write_csv(separator=separator if names[1:] else ",")).frame.equals(frame)


@pytest.mark.parametrize(
    ("late", "cells"),
    [
        ("NA,Zürich\nNA,y\n", ("NA", "y")),
        ("0.5,\n", (0.5, None)),
        ("0.5\n0.25,x\n", None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_large_file_whose_head_does_not_show_all(opened, late, cells, encoding, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(sources, "HEAD_BYTES", 400)
    content = ("a,b\n" + "0.12345678901234,x\n" * 300 + late).encode(encoding)
    if cells:
        assert opened(content, "t [1].csv").frame.row(-1) == cells
    else:
        with pytest.raises(InputError, match="line 302 has 1 fields"):
            opened(content)


def test_pounds_in_a_windows_file(opened):
    source = opened("cost,n\n£1,x\n£25,y\n£7,x\n".encode("cp1252"))
    assert load_table(source, Roles.of()).table.numbers[:, 0].tolist() == [1, 25, 7]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + BODY * 9 + "0031,Bern,5\n" + BODY, "t.csv", "line 302 has 3 fields"),
        (CLEAN + "0031,Bern,5,5,5\n" + BODY, "t.csv", "line 32 has 5 fields"),
        (CLEAN + '0031,"Bern,5,5\n' + BODY, "t.csv", "quote in line 32"),
        ("", "t.csv", "empty"),
        (HEADER, "t.csv", "no rows"),
        (gzip.compress(CLEAN.encode())[:-20], "t.csv.gz", "damaged"),
        (zipped(a=CLEAN, b=CLEAN), "t.zip", "'a.csv', 'b.csv'"),
        (CLEAN, "t.parquet", "damaged"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "line 2"),
        ("2 2 2\n1 1\n3 1\n", "t.mat", "pairs"),
        (
            "%%MatrixMarket matrix coordinate real general\n9999999999 2 1\n1 1 1\n",
            "t.mtx",
            "limit",
        ),
        ("," * limits.MAX_COLUMNS + "a\n", "t.csv", "limit"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_with_the_cause(opened, content, name, message):
    with pytest.raises(InputError, match=message):
        opened(content, name)


def test_unpacking_stops_at_the_limit(opened, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over"):
        opened(gzip.compress(CLEAN.encode()))


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="pickle"):
        open_source(tmp_path / "a.npy")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert open_source("-").frame.rows() == list(map(tuple, ROWS))


def test_a_workbook_keeps_every_digit_and_offers_its_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("cover").write(0, 0, "Report")
        for name, scale in (("small", 1e-12), ("large", 1)):
            sheet = book.add_worksheet(name)
            for at, row in enumerate(
                [["A title"], ["id", "x"], ["007", scale], ["1.10", 2 * scale]]
            ):
                sheet.write_row(at, 0, row)
    assert open_source(path).frame.rows() == [("007", "1e-12"), ("1.10", "2e-12")]
    assert open_source(path, sheet="Large").frame.equals(open_source(path, sheet=3).frame)
    with pytest.raises(InputError, match="'cover', 'small', 'large'"):
        open_source(path, sheet="other")


ARFF = (
    "@relation r\n@attribute a numeric\n@attribute b real\n@attribute 'c c' integer [0,9]\n@data\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.mat", "4 3 4\n1 1 3 2\n\n2 3\n1 4\n"),
        ("m", "+1 1:1 3:2\n-1\n+1 2:3\n-1 1:4\n"),
        ("m.arff", ARFF + "{0 1,2 2}\n{}\n{1 3}\n{0 4}\n"),
        (
            "m.mtx",
            "%%MatrixMarket matrix coordinate real general\n4 3 4\n1 1 1\n1 3 2\n3 2 3\n4 1 4\n",
        ),
    ],
)
def test_sparse_formats(opened, name, text):
    assert opened(text, name).matrix.toarray().tolist() == COUNTS.tolist()


def test_dense_arff_with_dates_and_gaps(opened):
    text = "@relation r\n@attribute d date 'yyyy-MM-dd'\n@attribute k {1,2,3}\n@data\n"
    table = load_table(
        opened(text + "1970-01-02,1\n?,3\n1970-01-03,2\n", "t.arff"), Roles.of()
    ).table
    assert [column.type for column in table.schema.columns] == ["date", "category"]
    np.testing.assert_array_equal(table.numbers[:, 0], [1, np.nan, 2])


def test_numpy_files(tmp_path):
    np.savez(tmp_path / "dense.npz", points=COUNTS, labels=np.arange(4))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(COUNTS))
    assert np.array_equal(open_source(tmp_path / "dense.npz").array, COUNTS)
    assert np.array_equal(open_source(tmp_path / "sparse.npz").matrix.toarray(), COUNTS)


def test_a_10x_folder_has_cells_as_rows(tmp_path):
    scipy_io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(COUNTS.T))
    (tmp_path / "barcodes.tsv").write_text("A\nC\nG\nT\n")
    (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(b"1\tx\tg\n2\ty\tg\n3\tx\tg\n"))
    source = open_source(tmp_path)
    assert (source.names, source.row_names.to_list()) == (("x", "y", "x_2"), list("ACGT"))
    assert np.array_equal(source.matrix.toarray(), COUNTS)


def test_baskets(opened):
    source = opened("milk,tea\ntea\nbread,Milk ,tea\ntea,bread\nmilk\n")
    assert source.names == ("milk", "tea", "bread")
    assert source.matrix.sum(axis=0).tolist() == [3, 4, 2]


def test_documents_from_lines_and_from_a_folder(opened, tmp_path):
    lines = [f"well{', well' * i} this is the text of one more note" for i in range(4)]
    assert opened("\n".join(lines), "a.txt").frame["text"].to_list() == lines
    (tmp_path / "b.txt").write_text("naïve", "utf-16")
    folder = open_source(tmp_path)
    assert (folder.kind, folder.row_names.to_list()) == ("text", ["a.txt", "b.txt"])
    assert folder.frame["text"][1] == "naïve"


@pytest.mark.parametrize(("suffix", "writer"), [(".sav", "write_sav"), (".dta", "write_dta")])
def test_value_labels_keep_their_codes(tmp_path, suffix, writer):
    pyreadstat = pytest.importorskip("pyreadstat")
    path, labels = tmp_path / f"survey{suffix}", {1: "Low", 2: "Fair", 3: "Top", 9: "Refused"}
    frame = pl.DataFrame({"q": [3, 1, 2, 9] * 3}).to_pandas()
    getattr(pyreadstat, writer)(frame, str(path), variable_value_labels={"q": labels})
    column = load_table(open_source(path), Roles.of(missing=9)).table.schema.columns[0]
    assert (column.type, column.levels) == ("ordered", ("1 Low", "2 Fair", "3 Top"))


def write_xls(path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("data")
    for at, row in enumerate([TYPED.columns, *TYPED.rows()]):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell)
    book.save(path)


def write_ods(path):
    pytest.importorskip("odf")
    TYPED.to_pandas().to_excel(path, engine="odf", index=False)


def write_sas(path):
    pytest.importorskip("pyreadstat").write_sas7bdat(TYPED.to_pandas(), str(path))


TYPED = pl.read_csv(CLEAN.encode(), schema_overrides={"id": pl.String})
WRITERS = {
    ".xls": write_xls,
    ".ods": write_ods,
    ".sas7bdat": write_sas,
    ".arrow": TYPED.write_ipc,
    ".feather": lambda path: TYPED.to_pandas().to_feather(path),
    ".parquet": TYPED.write_parquet,
    ".json": TYPED.write_json,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_is_the_same_in_other_formats(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"table{suffix}")
    assert_is_the_table(open_source(path))


@settings(max_examples=100)
@given(
    st.sampled_from(["t.csv", "t.txt", "t.mat", "t.arff", "t.json"]),
    st.lists(
        st.sampled_from([*',,;\t "\n\n\r-.', "1", "2.5", "a", "é", "1/2/03", "\0"]), max_size=40
    ),
)
def test_any_text_gives_a_table_or_a_plain_error(tmp_path_factory, name, pieces):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes("".join(pieces).encode())
    with suppress(InputError):
        source = open_source(path)
        assert load_table(source, Roles.of()).table.n_rows == source.n_rows


def test_plain_csv_and_pandas_need_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    script = f"""
import sys
sys.modules["pyarrow"] = None
from clusterjury.data.loading import Roles, load_table
from clusterjury.data.sources import open_source
load_table(open_source({str(tmp_path / "t.csv")!r}), Roles.of())
assert not {{"pandas", "scipy.sparse", "sklearn", "clevercsv"}} & set(sys.modules)
import pandas
load_table(open_source(pandas.read_csv({str(tmp_path / "t.csv")!r})), Roles.of())
"""
    subprocess.run([sys.executable, "-c", script], check=True)


FORMULAS = pl.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-2.5", "007", "{=1}"], "n": range(6)})


def test_formulas_stay_text_in_csv(tmp_path):
    write_frame(FORMULAS, tmp_path / "t.csv")
    written = pl.read_csv(tmp_path / "t.csv")["'=name"].to_list()
    assert written == ["'=1+1", "'@x", "'-2+3", "-2.5", "007", "{=1}"]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_other_formats_keep_every_text(tmp_path, suffix):
    write_frame(FORMULAS, tmp_path / f"t{suffix}")
    assert (
        open_source(tmp_path / f"t{suffix}").frame.cast(pl.String).equals(FORMULAS.cast(pl.String))
    )
    if suffix == ".xlsx":
        assert b"<f" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_an_output_never_overwrites_an_input(tmp_path):
    source, link = tmp_path / "t.csv", tmp_path / "link.csv"
    source.write_text("a\n1\n")
    link.symlink_to(source)
    for inputs in ([source], [tmp_path]):
        with pytest.raises(InputError, match="overwrite"):
            check_not_input(link, inputs)
    check_not_input(tmp_path / "new.csv", [source, None, "-"])
    assert source.read_text() == "a\n1\n"
