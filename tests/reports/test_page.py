import csv
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from evsolve.errors import InputError
from evsolve.reports.page import Page, json_value, output_folder, write_tables

MARKUP = '<b title="x">a & b</b>'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_page_shows_markup_as_text_and_needs_no_other_file(tmp_path):
    figure = Figure(figsize=(2, 1))
    frame = pd.DataFrame({MARKUP: [MARKUP, None], "gap": [0.123456, np.nan], "ok": [True, False]})
    page = Page(MARKUP).heading(MARKUP).paragraph(MARKUP).callout(MARKUP).bullets([MARKUP])
    path = page.table(frame, MARKUP, {"gap": ".2f"}).figure(figure, MARKUP).write(tmp_path / "report.html")
    parsed = Parsed(path.read_text(encoding="utf-8"))
    assert "b" not in dict(parsed.tags)
    assert parsed.texts.count(MARKUP) == 10
    assert {"0.12", "–", "yes", "no"} <= set(parsed.texts)
    links = [attrs[key] for _, attrs in parsed.tags for key in ("src", "href") if key in attrs]
    assert [link[:22] for link in links] == ["data:image/png;base64,"]
    assert sorted(tmp_path.iterdir()) == [tmp_path / "figure-1.pdf", path]


def test_each_figure_is_also_a_pdf_file_of_the_figure_as_it_was_added(tmp_path):
    figure = Figure(figsize=(2, 1))
    page = Page("title").figure(figure, name="narrow")
    figure.set_figwidth(3)
    page.figure(figure).write(tmp_path / "report.html")
    assert b"/MediaBox [ 0 0 144 72 ]" in (tmp_path / "narrow.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 216 72 ]" in (tmp_path / "figure-2.pdf").read_bytes()


def test_csv_holds_no_formula_and_keeps_numbers(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "-2"], "kind": pd.Categorical(["@b", "c"]), "x": [-0.1, 1 / 3]})
    before = frame.copy()
    (path,) = write_tables(tmp_path / "new" / "folder", {"rows": frame})
    assert list(csv.reader(path.read_text().splitlines())) == [
        ["'=a", "kind", "x"],
        ["'=1+1", "'@b", "-0.1"],
        ["-2", "c", repr(1 / 3)],
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_records_are_strict_json():
    frame = pd.DataFrame({"x": [np.nan, -np.inf], "n": pd.array([1, None]), 3: [np.array([1.5]), np.True_]})
    assert json.loads(json.dumps(json_value(frame), allow_nan=False)) == [
        {"x": None, "n": 1, "3": [1.5]},
        {"x": "-inf", "n": None, "3": True},
    ]


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="output folder"):
        output_folder(tmp_path / "taken")
