"""What a job hands over: one self-contained HTML page, PDF figures, CSV tables and JSON records."""

import base64
import io
import math
import os
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from evsolve._util.files import atomic_path
from evsolve._util.table_writer import csv_text
from evsolve._util.text import printable
from evsolve._util.version import __version__
from evsolve.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 160
_SHOWN_DPI = 96
_FLOAT_FORMAT = ".4g"
_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 62rem; margin: 2.5rem auto; padding: 0 1.25rem; overflow-wrap: break-word; }
h1 { font-size: 1.8rem; line-height: 1.2; margin-bottom: .6rem; }
h2 { font-size: 1.25rem; margin-top: 2.4rem; padding-bottom: .25rem; border-bottom: 1px solid #d9dee4; }
h3 { font-size: 1.05rem; margin-top: 1.6rem; }
p, ul { max-width: 50rem; }
.callout { background: #eef4fa; border-left: 4px solid #0072b2; padding: .7rem 1rem; font-size: 1.05rem; }
figure { margin: 1.25rem 0; overflow-x: auto; }
img { max-width: 100%; height: auto; }
figcaption, footer { color: #52606d; font-size: .88rem; margin-top: .4rem; max-width: 50rem; }
footer { margin-top: 3rem; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .75rem; text-align: left; border-bottom: 1px solid #e4e7eb; }
th { border-bottom: 2px solid #9aa5b1; vertical-align: bottom; }
tbody tr:nth-child(even) { background: #f7f9fb; }
.number { text-align: right; }
td.number { white-space: nowrap; }
"""


class Page:
    """A report, built from the top down. Every method takes plain text, and returns the page."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._parts: list[str] = []
        self._pdfs: dict[str, bytes] = {}

    def heading(self, text: str, level: int = 2) -> Self:
        return self._add(f"<h{level:d}>{_text(text)}</h{level:d}>")

    def paragraph(self, text: str) -> Self:
        return self._add(f"<p>{_text(text)}</p>")

    def callout(self, text: str) -> Self:
        """Add a paragraph that stands out, such as a verdict."""
        return self._add(f'<p class="callout">{_text(text)}</p>')

    def bullets(self, items: Iterable[str]) -> Self:
        return self._add("<ul>" + "".join(f"<li>{_text(item)}</li>" for item in items) + "</ul>")

    def table(
        self, frame: pd.DataFrame, caption: str = "", formats: str | Mapping[str, str] = _FLOAT_FORMAT
    ) -> Self:
        """Add a table, without its index. `formats` is for floats: one for all, or one by column."""
        header = ""
        columns = []
        for name, column in frame.items():
            attributes = ' class="number"' if column.dtype.kind in "fiu" else ""
            spec = formats if isinstance(formats, str) else formats.get(str(name), _FLOAT_FORMAT)
            header += f"<th{attributes}>{_text(name)}</th>"
            columns.append([f"<td{attributes}>{_cell(value, spec)}</td>" for value in column.tolist()])
        body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
        table = f"<table><thead><tr>{header}</tr></thead><tbody>\n{body}\n</tbody></table>"
        return self._add_captioned(table, caption)

    def figure(self, figure: "Figure", caption: str = "", name: str | None = None) -> Self:
        """Embed the figure as it is now, and keep it for NAME.pdf. By default the figures are numbered.

        Make it with `matplotlib.figure.Figure`, which needs no closing.
        """
        if name is None:
            name = f"figure-{len(self._pdfs) + 1}"
        image = _rendered(figure, "png", {"Software": None})
        self._pdfs[name] = _rendered(figure, "pdf", {"CreationDate": None})
        source = "data:image/png;base64," + base64.b64encode(image).decode("ascii")
        width = round(figure.get_figwidth() * _SHOWN_DPI)
        return self._add_captioned(f'<img alt="{_text(caption)}" width="{width}" src="{source}">', caption)

    def html(self) -> str:
        """Return the whole document."""
        return "\n".join(
            [
                '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"<title>{_text(self.title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
                f"<h1>{_text(self.title)}</h1>",
                *self._parts,
                f"<footer>Written by evsolve {__version__}.</footer>\n</body>\n</html>\n",
            ]
        )

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write the document and, beside it, each figure as a PDF file. Return the document's path."""
        for name, content in self._pdfs.items():
            with atomic_path(Path(path).with_name(f"{name}.pdf")) as temporary:
                temporary.write_bytes(content)
        with atomic_path(path) as temporary:
            temporary.write_text(self.html(), encoding="utf-8")
        return Path(path)

    def _add_captioned(self, content: str, caption: str) -> Self:
        if caption:
            content += f"<figcaption>{_text(caption)}</figcaption>"
        return self._add(f"<figure>{content}</figure>")

    def _add(self, part: str) -> Self:
        self._parts.append(part)
        return self


def output_folder(path: str | os.PathLike[str]) -> Path:
    """Create the folder of `--out`. Call it before the work, so that a wrong path costs no time."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {os.fspath(path)!r} as the output folder: {error.strerror}.") from None
    return Path(path)


def write_tables(folder: str | os.PathLike[str], tables: Mapping[str, pd.DataFrame]) -> list[Path]:
    """Write each table, without its index, to NAME.csv. No cell or heading runs as a spreadsheet formula."""
    paths = []
    for name, frame in tables.items():
        path = output_folder(folder) / f"{name}.csv"
        with atomic_path(path) as temporary:
            temporary.write_text(csv_text(frame), encoding="utf-8", newline="")
        paths.append(path)
    return paths


def json_value(value: Any) -> Any:
    """Return a value as strict JSON can hold it: missing is None, and infinities are "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_value(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(entry) for entry in value]
    if pd.isna(value) is True:
        return None
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    if is_finite_float or isinstance(value, str | int):
        return value
    return str(value)


def _rendered(figure: "Figure", file_format: str, metadata: dict[str, None]) -> bytes:
    """Return a figure's file. `metadata` blanks the entries that would differ between equal runs."""
    content = io.BytesIO()
    figure.savefig(content, format=file_format, dpi=_DPI, facecolor="white", metadata=metadata)
    return content.getvalue()


def _text(value: Any) -> str:
    """Return a value as HTML that a browser shows literally."""
    return escape(printable(value))


def _cell(value: Any, spec: str) -> str:
    """Return the HTML of a table's cell, with a float in the format `spec`."""
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return _text(format(value, spec))
    return _text(value)
