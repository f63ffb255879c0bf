import csv
import gzip
import re
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastmanifold.cli.tables import delimited
from fastmanifold.cli.tables.reading import open_source, read_table
from fastmanifold.cli.tables.source import ReadOptions
from fastmanifold.cli.tables.writing import table_writer

VALUES = np.random.default_rng(0).normal(size=(30, 3)).round(3)
NAMES = [f"p{i}" for i in range(30)]
HEADER = "name,x,y,z\n"
BODY = "".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in zip(NAMES, VALUES, strict=True))
CLEAN = HEADER + BODY
NUMBERS = "".join(f"{x},{y},{z}\n" for x, y, z in VALUES)


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


def kept(table):
    return {name: np.asarray(column).tolist() for name, column in table.kept.items()}


def with_cell(row, column, cell, text=CLEAN):
    rows = [line.split(",") for line in text.splitlines()]
    rows[row][column] = cell
    return "".join(",".join(cells) + "\n" for cells in rows)


def with_first_column(name, cells):
    lines = zip([name, *cells], CLEAN.splitlines(), strict=True)
    return "".join(f"{cell},{line}\n" for cell, line in lines)


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "blank rows": "\n" + CLEAN.replace("\np7,", "\n\n,,,\n  \np7,") + ",,,\n\n",
    "title": "Results of 2024\n" + CLEAN,
    "title with commas": "Results, final, checked, twice, again\n\n" + CLEAN.replace(",", ";"),
    "title from a spreadsheet": "Results,,,\n,,,\nDate:,2024-05-01,,\n" + CLEAN,
    "comments": "# made by hand\n# version 2\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted text and tabs": re.sub(r"([a-z]\w*)", r'"\1"', CLEAN).replace(",", "\t"),
    "title above quoted text": "A; b\n" + re.sub(r"([a-z]\w*)", r'"\1"', CLEAN).replace(",", "|"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "typeset minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(read, form):
    table = read(SAME_TABLE[form])
    assert_array_equal(table.values, VALUES)
    assert table.feature_names == ["x", "y", "z"]
    assert kept(table) == {"name": NAMES}


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        (gzip.compress(CLEAN.replace(",", "\t").encode()), "table.tsv.gz", {}),
        (CLEAN.encode("utf-16"), "table.txt", {"encoding": "utf-16"}),
        (CLEAN.replace("p1,", "é,").encode("latin-1"), "table.csv", {"encoding": "latin-1"}),
        (CLEAN.replace(",", ";").replace(".", ","), "table.csv", {"decimal_comma": True}),
        (NUMBERS.replace(",", " "), "table.txt", {"separator": " "}),
        (BODY, "no header.CSV", {}),
        ("A title\n" + NUMBERS, "table.csv", {}),
        ("0,1,2\n" + NUMBERS, "table.csv", {}),
        ("2020,2021,2022\n" + NUMBERS, "table.csv", {"header": True}),
        ("x,x,x\n" + NUMBERS, "table.csv", {}),
    ],
    ids=lambda value: "" if len(value) > 30 else str(value),
)
def test_other_forms_give_the_same_numbers(read, text, name, options):
    assert_array_equal(read(text, name, **options).values, VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(5, 2, ""), "data row 5, column 'y': the cell is empty"),
        (with_cell(5, 2, "NA"), "data row 5, column 'y': 'NA' is not a number"),
        (with_cell(5, 2, "nan"), "data row 5, column 'y': the value is nan"),
        (with_cell(5, 2, "1e999"), "data row 5, column 'y': the value is inf"),
        (with_cell(1, 3, "lost"), "data row 1, column 'z': 'lost'.*--label"),
        (with_cell(5, 2, "lost", NUMBERS), r"data row 6, column 2 \(counting from 0\)"),
        (with_cell(0, 1, "lost", NUMBERS), "first row has 'lost' in column 1"),
        (with_cell(0, 1, "", NUMBERS), "data row 1, column 1 .* empty"),
        (with_cell(5, 1, '"1,234.5"'), "data row 5, column 'x'.*thousands"),
        (with_cell(5, 1, "1,5"), "data row 5, column 'z'.*follows this last column"),
        (CLEAN.replace(",", ";").replace(".", ","), "data row 1, column 'x'.*--decimal-comma"),
        (NUMBERS.replace(",", ";").replace(".", ","), "data row 1.*(--separator|--decimal-comma)"),
        ("x,y,z\n" + NUMBERS.replace(".", ","), "unquoted decimal commas"),
        (NUMBERS.replace(",", " "), "--separator"),
        (with_first_column("share", [f"{i}%" for i in range(30)]), "row 1, column 'share'"),
        (with_first_column("price", [f"${i}.50" for i in range(30)]), "row 1, column 'price'"),
        (with_first_column("mass", [f"{i} kg" for i in range(30)]), "row 1, column 'mass'"),
        (with_first_column("mass", ["NA"] * 30), "row 1, column 'mass'"),
        (with_first_column("mass", ["low"] * 29 + ["1.5"]), "row 1, column 'mass'"),
        (CLEAN + "p30,1.5\n" + BODY, "data row 31, column 'y'.* 2 of 4 cells"),
        ("1.5,2.5\n" + NUMBERS, "data row 1, column 2 .* 2 of 3 cells"),
        (CLEAN + "Source: a survey\n", "data row 31.*'Source: a survey'"),
        (CLEAN + f"Total,{','.join(map(str, VALUES.sum(axis=0)))}\n", "data row 31.*totals"),
        (with_cell(5, 0, '"p4'), "quotation mark"),
        ("2020,2021,2022\n" + NUMBERS, "--header .* --no-header"),
        (CLEAN.replace("p1,", "é,").encode("latin-1"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*--encoding"),
        (HEADER, "no data rows"),
        ("", "no data rows"),
        ("a,b\nc,d\n", "no column of numbers"),
    ],
    ids=lambda value: "" if "\n" in str(value) or isinstance(value, bytes) else value,
)
def test_a_doubtful_file_gets_a_message_that_names_the_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        ("1.5,oops,a,\n", "data row 901, column 'y'"),
        ("1.5,2.5,a,7.5\n", "data row 901, column 'late': '7.5'"),
        ('1.5,2.5,"a,\n1.5,2.5,b,\n1.5,2.5,c,\n', "quotation mark|data row 901"),
    ],
)
def test_rows_far_down_are_checked_like_the_first(read, monkeypatch, last_rows, message):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1)
    text = "x,y,kind,late\n" + "0.5,1.5,a,\n" * 900 + last_rows
    with pytest.raises(ValueError, match=message):
        read(text)


def test_an_open_quote_in_the_last_column_cannot_swallow_rows(read):
    with pytest.raises(ValueError, match="quotation mark"):
        read("x,kind\n" + "0.5,a\n" * 5000 + '1.5,"b\n2.5,c\n3.5,d\n')


def test_a_table_is_read_whole_across_batches(read, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1)
    table = read("Title\n" + HEADER + BODY * 200)
    assert_array_equal(table.values, np.tile(VALUES, (200, 1)))
    assert kept(table) == {"name": NAMES * 200}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("n", range(1, 31)),
        ("n", np.random.default_rng(0).permutation(40)[:30]),
        ("patient_id", [f"{i * i:04}" for i in range(30)]),
        ("Unnamed: 0", range(0, 3000, 100)),
    ],
)
def test_a_row_number_is_an_identifier_unless_the_user_says_otherwise(read, name, cells):
    table = read(with_first_column(name, cells))
    assert_array_equal(table.values, VALUES)
    assert kept(table)[name] == list(map(str, cells))
    assert any("numbers the rows" in note for note in table.notes)
    assert read(with_first_column(name, cells), features=[name]).values.shape == (30, 4)


def test_whole_numbers_that_are_measurements_stay_features(read):
    assert read(with_first_column("area", range(50, 350, 10))).feature_names[0] == "area"


@pytest.mark.parametrize("cells", [VALUES[:, 0], ["1", "32 ICM", ""] * 10])
def test_a_first_column_without_a_header_is_an_identifier_whatever_it_holds(read, cells):
    table = read(with_first_column("", cells))
    assert_array_equal(table.values, VALUES)
    assert kept(table)[""] == list(map(str, cells))


def test_a_header_that_is_one_short_leaves_the_row_names_an_identifier(read):
    table = read("x,y,z\n" + BODY)
    assert (table.feature_names, kept(table)) == (["x", "y", "z"], {"": NAMES})


def test_dates_are_labels(read):
    table = read(with_first_column("day", [f"2024-01-{i + 1:02}" for i in range(30)]))
    assert list(table.kept) == ["day", "name"]


@pytest.mark.parametrize("label", ["z", "3", "-1"])
def test_a_label_goes_by_name_or_position(read, label):
    table = read(with_cell(5, 3, "lost"), labels=[label])
    assert_array_equal(table.values, VALUES[:, :2])
    assert (table.labels, kept(table)["z"][4]) == (["z"], "lost")


def test_an_unknown_label_lists_the_columns(read):
    with pytest.raises(ValueError, match=r"no column 'Z'. Give one of 'name', 'x', 'y', 'z', or a"):
        read(CLEAN, labels=["Z"])


def test_a_path_is_never_a_pattern_or_a_partition(read, tmp_path):
    (tmp_path / "a=1").mkdir()
    (tmp_path / "a=1" / "t1.csv").write_text("x\n1.5\n")
    assert_array_equal(read(CLEAN, "a=1/t[1].csv").values, VALUES)


def test_the_database_may_not_fetch_extensions(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    with open_source(tmp_path / "t.csv", ReadOptions())._database() as database:
        query = "select value from duckdb_settings() where name like 'auto%_known_extensions'"
        assert database.execute(query).fetchall() == [("false",), ("false",)]


def test_parquet_keeps_its_types_and_its_index(tmp_path):
    frame = pd.DataFrame(VALUES.astype(np.float32), VALUES[:, 0] * 2, ["x", "y", "z"])
    frame = frame.assign(kind=pd.Categorical(["a", "b"] * 15), day=pd.Timestamp("2024-01-01"))
    frame.rename_axis("key").to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ReadOptions())
    assert_array_equal(table.values, VALUES.astype(np.float32), strict=True)
    for name in ("out.parquet", "out.csv"):
        with table_writer(tmp_path / name) as write:
            write([*table.kept, "a"], list(table.kept.values()), VALUES[:, :1])
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert list(written) == list(pd.read_csv(tmp_path / "out.csv")) == ["kind", "day", "key", "a"]
    assert written.dtypes[:2].tolist() == frame.dtypes[3:].tolist()
    frame.assign(y=frame.y.where(np.arange(30) != 3)).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="data row 4, column 'y'"):
        read_table(tmp_path / "t.parquet", ReadOptions())


def test_arrays_dense_sparse_and_with_labels_beside_them(tmp_path):
    def read(name, **options):
        return read_table(tmp_path / name, ReadOptions(**options))

    np.save(tmp_path / "images.npy", VALUES.reshape(30, 3, 1))
    assert_array_equal(read("images.npy").values, VALUES)
    assert kept(read("images.npy", labels=["-1"])) == {"column2": VALUES[:, 2].tolist()}
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(VALUES))
    assert_array_equal(read("sparse.npz", labels=["0"]).values.toarray(), VALUES[:, 1:])
    np.savez(tmp_path / "two.npz", a=VALUES, b=-VALUES, names=NAMES)
    table = read("two.npz", array="b", labels=["names"])
    assert_array_equal(table.values, -VALUES)
    assert kept(table) == {"names": NAMES}
    with pytest.raises(ValueError, match=r"'a', 'b', 'names'. Pick one with --array"):
        read("two.npz")
    np.save(tmp_path / "gap.npy", np.where(VALUES[4, 1] == VALUES, np.nan, VALUES))
    with pytest.raises(ValueError, match="data row 5, column 1"):
        read("gap.npy")
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="Python objects"):
        read("objects.npy")


@pytest.mark.parametrize("name", ["t.npy", "t.npz", "t.parquet", "t.csv.gz", "t.xlsx"])
def test_a_file_that_is_not_what_it_says_gets_a_message(read, name):
    with pytest.raises(ValueError, match=name):
        read(b"PK\x03\x04 not much else", name)


def test_a_gzipped_file_that_was_cut_short_is_refused(read):
    whole = gzip.compress((HEADER + BODY * 300).encode(), 0)
    with pytest.raises(ValueError, match=r"t\.csv\.gz"):
        read(whole[: whole.rindex(b"\np7,") + 1], "t.csv.gz")


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet", "o.npy"])
def test_what_is_written_in_batches_reads_back_exactly(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(30, 2))
    with table_writer(tmp_path / name) as write:
        for part in (slice(0, 7), slice(7, 30)):
            write(["name", "a", "b"], [np.array(NAMES[part])], values[part])
    table = read_table(tmp_path / name, ReadOptions())
    assert_array_equal(table.values, values)
    assert kept(table) == ({} if name == "o.npy" else {"name": NAMES})


def test_text_that_a_spreadsheet_would_run_is_marked_as_text(tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1.5", "a=b", 'x",=1']
    for name in ("o.csv", "o.parquet"):
        with table_writer(tmp_path / name) as write:
            write(["=name", "a"], [np.array(cells)], np.full((9, 1), -1.0))
    with (tmp_path / "o.csv").open(newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert list(first) == [f"'{cell}" for cell in ("=name", *cells[:6])] + cells[6:]
    assert set(second[1:]) == {"-1"}
    assert pq.read_table(tmp_path / "o.parquet")["=name"].to_pylist() == cells


@settings(max_examples=15)
@given(
    st.lists(st.text("ab é\",;'#|", min_size=1, max_size=6), min_size=3, max_size=12),
    st.sampled_from(",;\t"),
)
def test_any_labels_survive_any_separator(tmp_path_factory, words, separator):
    labels, path = [f"{word}x".strip() for word in words], tmp_path_factory.mktemp("t") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [[label, *numbers] for label, numbers in zip(labels, VALUES, strict=False)]
        csv.writer(file, delimiter=separator).writerows([["name", "x", "y", "z"], *rows])
    table = read_table(path, ReadOptions())
    assert_array_equal(table.values, VALUES[: len(labels)])
    assert kept(table) == {"name": labels}


def test_a_parquet_file_is_streamed_without_keeping_what_was_read(tmp_path):
    path, column = tmp_path / "long.parquet", np.random.default_rng(0).random(10**7)
    pd.DataFrame({"x": column}).to_parquet(path, compression=None, use_dictionary=False)
    tracemalloc.start()
    try:
        batches = open_source(path, ReadOptions()).batches([0], [])
        held = [tracemalloc.get_traced_memory()[0] for _ in batches]
    finally:
        tracemalloc.stop()
    assert max(held) < column.nbytes / 2
