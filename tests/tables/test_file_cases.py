"""What other programs put in their files: missing values, row names, units, and rows that are not data."""

import csv
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from evsolve import EvidentialLogisticRegression, InputError
from evsolve.tables.dataset import load_dataset
from evsolve.tables.encoding import Encoder
from evsolve.tables.rows import read_rows
from tests import command_line

evsolve = command_line.evsolve
PREDICT = "predict t.csv --target y"
BASE = pd.DataFrame({"x": range(1, 9), "y": ["no", "no", "yes", "no", "yes", "no", "yes", "yes"]})
TEXT = BASE.to_csv(index=False)
REGIONS = BASE.assign(region=["EU", "NA", "NA", "EU"] * 2)
AT_SEVEN = [0, 0.043864, 0.498525, 0.457611]


@pytest.fixture
def load(evsolve):
    def read(text, **how):
        Path("t.csv").write_text(text, "utf-8")
        return load_dataset("t.csv", **{"target": "y"} | how)

    return read


def assert_base(result):
    assert_allclose(result.column("mass")[6], AT_SEVEN, atol=1e-5)


@pytest.mark.parametrize(
    "row",
    ["9,NA", "NA,no", ".a,no", ".z,yes"]
    + [row.format(word) for word in ("#NULL!", "#VALUE!", "#DIV/0!", "#REF!") for row in ("9,{}", "{},no")],
)
def test_missing_words_are_refused_or_dropped(evsolve, row):
    Path("t.csv").write_text(f"{TEXT}{row}\n")
    evsolve(PREDICT).assert_refused("(line 10): fill them in, or use --drop-missing")
    result = evsolve(f"{PREDICT} --drop-missing --format json")
    assert_base(result)
    assert "Dropped 1 of 9 rows" in result.err


def test_stata_codes_are_missing_only_among_numbers(load):
    data = load("kind,code,y\n.c,1,0\n.h,2,1\n.c,2,1\n.h,.b,0\n", categorical=["code"], drop_missing=True)
    assert data.features.to_dict("list") == {"kind": [".c", ".h", ".c"], "code": [1, 2, 2]}


def test_na_can_be_a_region_and_a_saved_model_knows_it(evsolve):
    REGIONS.replace("NA", "US").to_csv("t.csv", index=False)
    expected = evsolve(f"{PREDICT} --format json").column("mass")
    REGIONS.to_csv("t.csv", index=False)
    evsolve(PREDICT).assert_refused("'NA' counted as missing, and --missing sets")
    assert evsolve("fit t.csv --target y --out model --missing", "").status == 0
    for line in f"{PREDICT} --missing ?,-", f"{PREDICT} --missing ? --at t.csv", "predict model --at t.csv":
        assert_allclose(evsolve(f"{line} --format json").column("mass"), expected, atol=1e-9)
    evsolve("predict model --at t.csv --missing NA").assert_refused("missing in column 'region'")

    evsolve("counts t.csv --column region").assert_refused("--missing")
    for more in "--missing ?", "--classes EU,NA":
        assert evsolve(f"counts t.csv --column region {more} --format json").json["classes"] == ["EU", "NA"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_listed_number_is_missing_however_it_is_stored(evsolve, suffix):
    table = pd.concat([BASE, pd.DataFrame({"x": [-99.0, 0.5], "y": ["no", "refused"]})])
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(f"t.{suffix}", index=False)
    Path("t.toml").write_text(f'[data]\nsource = "t.{suffix}"\ntarget = "y"\nmissing = [-99, "refused"]\n')
    for train in f"t.{suffix} --target y --missing -99,refused", "t.toml":
        result = evsolve(f"predict {train} --at t.{suffix} --drop-missing --format json")
        assert_base(result)
        assert result.column("row") == [*range(1, 9), 10]


def test_a_given_list_replaces_the_words_but_not_spreadsheet_errors(load):
    data = load(f"{TEXT}9,NA\n10,#REF!\n11,-\n", missing=["-"], drop_missing=True)
    assert data.classes == ["NA", "no", "yes"]


@pytest.mark.parametrize("target", ["y", "c"])
def test_dictionary_columns_are_read_as_their_text(tmp_path, target):
    texts = pa.table({"c": ["a", "b ", "", "b", "a", None, "NA"], "y": ["p", "q ", "p", "p", "q", "q", "p"]})
    coded = pa.table({name: texts[name].dictionary_encode() for name in texts.column_names})
    parquet.write_table(texts, tmp_path / "text.parquet")
    parquet.write_table(coded, tmp_path / "coded.parquet", row_group_size=3)
    frame = coded.to_pandas(types_mapper=pd.ArrowDtype)
    frame.to_parquet(tmp_path / "frame.parquet")
    expected = load_dataset(tmp_path / "text.parquet", target=target, drop_missing=True)
    assert expected.features.index.tolist() == [1, 2, 4, 5]
    for source in tmp_path / "coded.parquet", tmp_path / "frame.parquet", frame:
        data = load_dataset(source, target=target, drop_missing=True)
        pd.testing.assert_frame_equal(data.features, expected.features)
        pd.testing.assert_series_equal(data.target, expected.target)
        assert (data.classes, data.options) == (expected.classes, {})
        chunks = read_rows(
            source, Encoder.fit(data.features[[]].assign(c=pd.Categorical(list("abab")))), drop_missing=True
        )
        assert [cell for rows in chunks for cell in rows.features["c"]] == list("abba")


def test_the_estimator_takes_an_arrow_dictionary_as_text():
    coded = pa.table({name: pa.array(REGIONS[name]).dictionary_encode() for name in ("region", "y")})
    frame = coded.to_pandas(types_mapper=pd.ArrowDtype)
    masses = [
        EvidentialLogisticRegression().fit(table[["region"]], table["y"]).predict_belief(table).mass
        for table in (frame, REGIONS)
    ]
    assert_allclose(*masses)


@pytest.mark.parametrize("in_file", [False, True])
def test_ordered_categories_keep_their_order(tmp_path, in_file):
    order = ["low", "mid", "high", "top"]
    values = ["high", "low", "mid", "low"]
    source = pd.DataFrame(
        {"a": pd.Categorical(values, order), "y": pd.Categorical(values, order, ordered=True)}
    ).assign(b=lambda frame: frame["y"])
    if in_file:
        source.to_parquet(source := tmp_path / "t.parquet")
    data = load_dataset(source, target="y")
    assert (data.classes, data.options, data.target.tolist()) == (order[:3], {"classes": order[:3]}, values)
    assert [list(column.levels) for column in Encoder.fit(data.features).columns] == [order, order]
    assert load_dataset(source, target="y", classes=order[::-1]).classes == order[::-1]
    assert load_dataset(source, target="a").options == {}


def test_ordered_numbers_and_bands_keep_their_order():
    frame = BASE.assign(
        rank=pd.Categorical([1, 2] * 4, [2, 1], ordered=True), band=pd.cut(BASE.x, [0, 4, 10])
    )
    assert load_dataset(frame, target="rank").options == {"classes": [2, 1]}
    three = frame.assign(rank=pd.Categorical([1, 2, 9, 2] * 2, [9, 2, 1], ordered=True))
    assert load_dataset(three, target="rank", missing=["9"], drop_missing=True).classes == [2, 1]
    assert load_dataset(frame, target="band").options == {"classes": ["(0, 4]", "(4, 10]"]}


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
def test_row_names_of_write_table(evsolve, separator, quoting):
    table = BASE.assign(x=BASE.x * 100).set_axis([f"{at}" for at in range(1, 9)])
    # Unquoted, "a 100" under a single name could as well be one cell of text.
    offered = table if (separator, quoting) == (" ", csv.QUOTE_MINIMAL) else table[["x"]]
    for name, part in ("t.csv", table), ("at.csv", offered.set_axis(list("abcdefgh"))):
        part.to_csv(name, sep=separator, quoting=quoting, index_label=False)
    for more in "", "--at at.csv":
        result = evsolve(f"{PREDICT} --format json {more}")
        assert_base(result)
        assert "row index" in result.err


def test_spaces_and_unquoted_decimal_commas_make_no_row_names(load):
    assert load("home town\nNew York\nSan Jose\n", target="home town", features=[]).classes[0] == "New York"
    with pytest.raises(InputError, match="Line 2 has 3 field"):
        load("x,y\n1,5,a\n1,7,b\n2,5,a\n")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["45%", "12.3 %", "-5%", "45%"], [0.45, 0.123, -0.05, 0.45]),
        (["$1,500", "$20", "-$3", "$-4"], [1500, 20, -3, -4]),
        (["50 €", "1.200,50\u00a0€", "7€", "50 €"], [50, 1200.5, 7, 50]),
        (["₹ 5", "₹ 1,000.25", "₹ 5", "₹ 6"], [5, 1000.25, 5, 6]),
    ],
)
def test_units_on_every_cell(load, cells, numbers):
    data = load(pd.DataFrame({"x": cells, "y": [0, 1] * 2}).to_csv(index=False))
    (rows,) = read_rows("t.csv", Encoder.fit(data.features))
    assert data.features["x"].tolist() == rows.features["x"].tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["45%", "0.5"], "line 3.*same unit"),
        (["$5", "5 €"], "line 3.*same unit"),
        (["1.500 €", "20 €"], "line 2.*decimal="),
        (["1,500 €", "20 €"], "line 2.*decimal="),
    ],
)
def test_units_that_leave_a_doubt(load, cells, message):
    with pytest.raises(InputError, match=message):
        load(pd.DataFrame({"x": cells, "y": [0, 1]}).to_csv(index=False))


@pytest.mark.parametrize("cells", [["5 kg", "6.5 kg", "7 kg"], ["20°C", "-3°C", "7°C"]])
def test_units_in_letters_are_not_silently_categories(load, cells):
    text = pd.DataFrame({"x": cells * 2, "y": [0, 1] * 3}).to_csv(index=False)
    with pytest.raises(InputError, match=r"line 2.*remove the unit.*categorical="):
        load(text)
    assert load(text, categorical=["x"]).features["x"].tolist() == cells * 2
    for groups in ["4th", "5th", "6th"], ["1 low", "2 mid", "3 high"]:
        assert len(load(pd.DataFrame({"x": groups * 2, "y": [0, 1] * 3}).to_csv(index=False)).target) == 6


def test_classes_keep_their_units(load):
    assert load("x,y\n1,10%\n2,20%\n").classes == ["10%", "20%"]


ANSWERS = "red,no\nblue,yes\nred,yes\nblue,no\nred,no\nblue,yes\n"
UNITS, NOTE = "row of units or questions", "note under the table"


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (f"c,y\nWhich colour?,Would you buy it?\n{ANSWERS}", "line 2", UNITS),
        (f"c,y\nColour,Bought\n{ANSWERS}", "line 2", UNITS),
        (f"c,y\nQ1,Q2\n{ANSWERS * 2}teal,no\n", "line 2", UNITS),
        (f"c,y\nYour best colour,Do you agree\n{ANSWERS}teal,maybe\n", "line 2", UNITS),
        (
            f'c,y\nColour,Bought\n"{{""ImportId"":""Q1""}}","{{""ImportId"":""Q2""}}"\n{ANSWERS}',
            "line 2",
            UNITS,
        ),
        (TEXT.replace("y\n", "y\nmg,\n", 1), "line 2", UNITS),
        (TEXT.replace("y\n", "y\n(mg),yes/no\n", 1), "line 2", UNITS),
        (f"{TEXT}\nSource: our lab\n", "Line 11", NOTE),
        (f"{TEXT},\nNotes,\nn = 8,\n", "line 12", NOTE),
        (f"{TEXT}Source: our lab,2024\n", "line 10", NOTE),
        (f"c,y\n{ANSWERS}Source: our survey,\n", "line 8", NOTE),
        (BASE.assign(z=None).to_csv(index=False), "'z'", "empty in every row"),
        (BASE.assign(z="NA").to_csv(index=False), "'z'", "empty in every row"),
    ],
)
def test_what_is_not_data_is_named(evsolve, text, place, cause):
    Path("t.csv").write_text(text)
    for more in "", "--drop-missing":
        result = evsolve(f"{PREDICT} {more}")
        result.assert_refused(place)
        assert cause in result.err and "--categorical" not in result.err


def test_remarks_are_no_classes_to_count_and_no_rows_to_predict(evsolve):
    for text in "y\nWould you buy it?\nno\nyes\nno\nyes\n", "y\nno\nyes\nno\nyes\n\nProvisional data\n":
        Path("t.csv").write_text(text)
        evsolve("counts t.csv --column y").assert_refused("looks like a")
    Path("t.csv").write_text("x\nmg\n1\n2\n3\n")
    evsolve("predict base.csv --target y --id name --at t.csv").assert_refused(UNITS)


@pytest.mark.parametrize("row", ["teal,no", "red,maybe", "red,Neither yes nor no"])
def test_a_rare_case_may_come_first_or_last(load, row):
    for text in f"c,y\n{row}\n{ANSWERS}", f"c,y\n{ANSWERS}{row}\n":
        assert len(load(text).target) == len(load(text, features=[]).target) == 7


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("more", ["1,2", "1,2,3"])
def test_tick_all_answers_are_ambiguous(evsolve, suffix, more):
    table = BASE.assign(x=[1, 2, "1,2", "2,3", more, 2, 1, "2,3"])
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(f"t.{suffix}", index=False)
    for line in f"predict t.{suffix} --target y", f"counts t.{suffix} --column x":
        for word in "'x'", "--categorical", "--decimal":
            evsolve(line).assert_refused(word)
        assert evsolve(f"{line} --categorical x").status == 0


def test_quoted_decimal_commas_are_read_where_they_are_no_lists(load):
    text = 'x,y\n1,0\n"1,2",1\n'
    assert load(text, decimal=",").features["x"].tolist() == [1, 1.2]
    assert load(text + '"3,05",0\n').features["x"].tolist() == [1, 1.2, 3.05]
    with pytest.raises(InputError, match="list of answers"):
        load('y\n1\n2\n"1,2"\n', features=[])


def test_a_table_of_losses_may_be_laid_out_otherwise(evsolve):
    results = []
    for text in "true,no,yes\nno,0,5\nyes,1,0\n", "yes,no,true,\n0,1,yes,\n5,0,no,\n":
        Path("loss.csv").write_text(text)
        results.append(evsolve("predict base.csv --target y --id name --loss loss.csv --format json").json)
    assert results[0] == results[1]


def test_counts_take_their_order_from_an_ordered_column_only(evsolve):
    order = ["low", "mid", "high"]
    pd.DataFrame({"y": pd.Categorical(order * 5, order, ordered=True), "text": order * 5}).to_parquet("t.pq")
    assert evsolve("counts t.pq --column y --ordered --format json").json["classes"] == order
    evsolve("counts t.pq --column text --ordered").assert_refused("--classes")
