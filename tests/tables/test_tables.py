import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evsolve.errors import InputError, LimitError
from evsolve.tables.dataset import load_dataset
from evsolve.tables.encoding import Encoder
from evsolve.tables.readers import delimited, files
from evsolve.tables.rows import read_rows

pytestmark = pytest.mark.quick

CLEAN = """\
id,dose,city,smoker,y
007,1.5,Orléans,true,None
008,-0.25,New York,false,Mild
009,1200.75,Orléans,false,Severe
010,4,New York,true,Mild
"""
FEATURES = {
    "dose": [1.5, -0.25, 1200.75, 4],
    "city": ["Orléans", "New York"] * 2,
    "smoker": [True, False, False, True],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200").replace("-", "−"),
    "thousands commas": CLEAN.replace("1200.75", '"1,200.75"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , ").replace("New York", '"New York"'),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "title": "Trial 4, final\nby the lab, May\n\n" + EUROPEAN,
    "padded title": "Trial 4,,,,\n,,,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "detached accent": CLEAN.replace("é", "e\u0301", 1),
    "capitals": CLEAN.replace("true", "TRUE").replace(",y\n", ",Y\n"),
}


@pytest.fixture
def save(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def assert_clean(path, **how):
    data = load_dataset(path, target="y", id_column="id", **how)
    assert data.features.to_dict("list") == FEATURES
    assert data.target.tolist() == ["None", "Mild", "Severe", "Mild"]
    assert data.ids.tolist() == ["007", "008", "009", "010"]
    (rows,) = read_rows(path, Encoder.fit(data.features), id_column="id", **how)
    assert rows.features.to_dict("list") == FEATURES
    assert rows.ids.tolist() == data.ids.tolist()
    return data


def clean_frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False)


@pytest.mark.parametrize("variant", SAVED)
def test_files_as_people_save_them(save, variant):
    assert_clean(save(SAVED[variant]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_a_byte_order_mark_names_the_encoding(save, encoding, named):
    assert_clean(save("\ufeff" + CLEAN.replace(",", "\t"), encoding=encoding), encoding=named)


def test_other_encodings_must_be_named(save):
    path = save(CLEAN, encoding="cp1252")
    with pytest.raises(InputError, match="encoding="):
        load_dataset(path, target="y")
    assert_clean(path, encoding="cp1252")
    with pytest.raises(InputError, match="not known"):
        load_dataset(path, target="y", encoding="klingon")


def test_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="cover")
        clean_frame().to_excel(book, sheet_name="data", startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Trial 4"
    assert assert_clean(path).features.index.tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="no sheet 'other'"):
        load_dataset(path, target="y", sheet="other")


def test_true_numbers_in_a_workbook_are_never_thousands(tmp_path):
    book = openpyxl.Workbook()
    for row in [("a", "b", "y"), (1.234, "1,5", 0), (2.345, "2,5", 1)]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    data = load_dataset(tmp_path / "table.xlsx", target="y")
    assert data.features.to_dict("list") == {"a": [1.234, 2.345], "b": [1.5, 2.5]}


def test_parquet_without_its_index(tmp_path):
    clean_frame().astype({"city": "category"}).set_axis([9, 4, 6, 1]).to_parquet(tmp_path / "table.parquet")
    assert any("row index" in note for note in assert_clean(tmp_path / "table.parquet").notes)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.xls"])
def test_damaged_and_foreign_files(save, name):
    with pytest.raises(InputError, match="save"):
        load_dataset(save(CLEAN, name), target="y")


def test_absent_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        load_dataset(tmp_path / "absent.csv", target="y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nx,y\n1.2,0\n\n3.4,1\nn.d.,0\n5.6,1\n", r"'x' has 'n\.d\.' in line 7"),
        ('x,c,y\n1,"a\nb",0\n,a,1\nNA,a,0\n', r"'x' \(lines 4, 5\).*drop_missing=True"),
        ("x,y\n1,0\ninf,1\n", "inf in line 3"),
        ("x;y\n1.234;0\n987;1\n", "'1.234' in line 2.*decimal="),
        ('x,y\n"1,234",0\n987,1\n', "'1,234' in line 2.*decimal="),
        ("x;y\n1,5;0\n2.5;1\n", "'2.5' in line 3.*one mark"),
        ("x,z,y\n1,2,0\n3,4,1\n1,5,2,0\n", "Line 4 has 4 field"),
        ("x,z,y\n1,2,0\n3,4,1\n1,0\n", "Line 4 has 2 field"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "Line 3.*quotes"),
        ("name,y\nann,0\nbob,1\ncy,0\n", "id_column=.*features="),
        ("code,y\n007,0\n008,1\n009,0\n", "id_column=.*features="),
        ("day,y\n2024-01-02,0\n2024-01-02,1\n", "dates"),
        ("x,y\n1,Mild\n2,mild\n3,Severe\n", r"'Mild' \(line 2\) and 'mild' \(line 3\)"),
        ("c,y\na,0\na,1\nTotal,1\n", "line 4.*totals"),
        ("c,y\na,p\nc,y\na,q\n", "repeated in line 3"),
        ("x,x,y\n1,2,0\n3,4,1\n", "more than one column named 'x'"),
        ("x,,y\n1,2,0\n3,4,1\n", "Column 2 has values but no name"),
        ("x,y\n1,0\n2,0\n", "one class"),
        ("x,z\n1,0\n2,1\n", "no column 'y'; its columns are 'x', 'z'"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_refusals_name_the_cause(save, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save(text), target="y")


@pytest.mark.parametrize(("decimal", "first"), [(".", 1.234), (",", 1234)])
def test_the_decimal_mark_can_be_named(save, decimal, first):
    data = load_dataset(save("x;y\n1.234;0\n987;1\n"), target="y", decimal=decimal)
    assert data.features["x"].tolist() == [first, 987]


@pytest.mark.parametrize("header", ["", "Unnamed: 0"])
def test_an_unnamed_index_is_not_a_feature(save, header):
    data = load_dataset(save(f"{header},x,y\n0,5,0\n1,6,1\n"), target="y")
    assert list(data.features) == ["x"]
    assert "not used as a feature" in data.notes[0]


def test_an_identifier_as_the_target(save):
    with pytest.raises(LimitError, match=r"'y'.*64"):
        load_dataset(save("x,y\n" + "".join(f"1,{k / 7}\n" for k in range(500))), target="y")


def test_dropping_missing_rows_keeps_the_rest_aligned(save):
    path = save("id,x,b,w,note,y\na,1,true,2,,0\nb,,true,1,,1\nc,3,,1,,NA\nd,4,false,0.5,,1\n")
    data = load_dataset(path, target="y", features=["x", "b"], weights="w", id_column="id", drop_missing=True)
    assert data.features.to_dict("list") == {"x": [1, 4], "b": [True, False]}
    assert repr(data.classes) == "[0, 1]"
    assert (data.ids.tolist(), data.weights.tolist()) == (["a", "d"], [2, 0.5])
    assert data.features.index.tolist() == [1, 4]
    assert "Dropped 2 of 4 rows" in data.notes[0]
    assert "2.5 observations" in data.notes[1]


@pytest.mark.parametrize(
    ("how", "message"),
    [({"weights": "w"}, "-1 in line 3"), ({"features": ["x", "y"]}, "twice"), ({"target": None}, "target=")],
)
def test_wrong_roles(save, how, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save("x,w,y\n1,1,0\n2,-1,1\n"), **{"target": "y"} | how)


def test_classes_from_the_command_line_match_numbers(save):
    path = save("x,y\n1,1.0\n2,1\n")
    assert load_dataset(path, target="y", classes=["2", "1"]).options == {"classes": [2, 1]}
    with pytest.raises(InputError, match="not among the declared"):
        load_dataset(path, target="y", classes=["2", "3"])


def test_rows_to_predict_take_the_training_types(save):
    train = save("site,size,x,y\n1,1,0.5,0\n2,2,1.5,1\n10,3+,2.5,0\n")
    encoder = Encoder.fit(load_dataset(train, target="y", categorical=["site", "size"]).features)
    assert [column.levels for column in encoder.columns] == [(1, 2, 10), ("1", "2", "3+"), None]
    (rows,) = read_rows(save("x;other;size;site\n7,5;?;2;10,0\n", "new.csv"), encoder)
    assert encoder.transform(rows.features).tolist() == [[0, 0, 1, 0, 1, 0, 7.5]]
    with pytest.raises(InputError, match=r"'site' has '3' in line 2.*1, 2, 10"):
        list(read_rows(save("x,size,site\n7,2,3\n", "new.csv"), encoder))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(files, "BLOCK_CELLS", 100)


X_ONLY = Encoder.fit(pd.DataFrame({"x": [0.0]}))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_chunks_are_bounded_and_complete(tmp_path, small_blocks, suffix):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600), "id": np.arange(600)})
    frame.loc[550:, "x"] = np.nan
    getattr(frame, f"to_{suffix}")(tmp_path / f"new.{suffix}", index=False)
    chunks = list(
        read_rows(tmp_path / f"new.{suffix}", X_ONLY, id_column="id", drop_missing=True, chunk_rows=32)
    )
    assert max(len(chunk.features) for chunk in chunks) == 32
    assert pd.concat(chunk.features for chunk in chunks)["x"].tolist() == frame["x"][:550].tolist()
    assert pd.concat(chunk.ids for chunk in chunks).tolist() == [str(k) for k in range(550)]
    assert sum(int(note.split()[1]) for chunk in chunks for note in chunk.notes) == 50


def test_the_decimal_mark_cannot_change_between_chunks(save, small_blocks):
    start = "x\tz\n1,5\t0\n" + "2\t0\n" * 400
    *_, last = read_rows(save(start + "1.234\t0\n"), X_ONLY)
    assert last.features["x"].iloc[-1] == 1234
    with pytest.raises(InputError, match="line 403"):
        list(read_rows(save(start + "1.25\t0\n"), X_ONLY))


def test_a_single_column_with_decimal_commas(save):
    (rows,) = read_rows(save("x\n1,5\n2\n3,25\n"), X_ONLY)
    assert rows.features["x"].tolist() == [1.5, 2, 3.25]


@given(st.lists(st.text('ab,;"\n', max_size=6), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_quoted_text_and_line_numbers_survive_block_ends(tmp_path_factory, texts, separator):
    ids = [f"<{text}>" for text in texts] * (300 // len(texts))
    path = tmp_path_factory.mktemp("quoted") / "new.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("x", "id"), *enumerate(ids)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", 300)
        read = pd.concat(chunk.ids for chunk in read_rows(path, X_ONLY, id_column="id"))
        with files.open_file(path, ["x"], None, None) as table:
            lines = table.whole().rows
    assert read.tolist() == ids
    assert read.index.tolist() == list(range(1, len(ids) + 1))
    assert lines.tolist() == np.cumsum([2] + [1 + text.count("\n") for text in ids[:-1]]).tolist()
