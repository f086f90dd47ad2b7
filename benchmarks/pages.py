"""Write generated blocks into a page of docs/, leaving its prose alone."""

from pathlib import Path

import pandas as pd

from evsolve._util.files import atomic_path
from evsolve.errors import EvsolveError

DOCS = Path(__file__).parents[1] / "docs"


def markdown(frame: pd.DataFrame) -> str:
    lines = [list(frame), ["---"] * frame.shape[1], *frame.astype(str).to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def fill_page(page: str, parts: dict[str, str]) -> str:
    """Replace what lies between each part's markers, and nothing else. A part without markers is appended."""
    for name, content in parts.items():
        start = f"<!-- generated: {name} -->"
        end = f"<!-- end: {name} -->"
        if start not in page and end not in page:
            page += f"\n{start}\n{end}\n"
        before, _, rest = page.partition(start)
        if page.count(start) != 1 or page.count(end) != 1 or end not in rest:
            raise EvsolveError(f"The page needs exactly one {start}, followed by one {end}.")
        page = f"{before}{start}\n\n{content}\n\n{end}{rest.partition(end)[2]}"
    return page


def write_page(path: Path, parts: dict[str, str]) -> None:
    page = path.read_text(encoding="utf-8") if path.exists() else ""
    with atomic_path(path) as temporary:
        temporary.write_text(fill_page(page, parts), encoding="utf-8")
