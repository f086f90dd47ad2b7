"""Every example in the manual runs, its links lead somewhere, and its lists are complete."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import evsolve
from evsolve import belief
from evsolve.cli import run
from evsolve.solvers import registry

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "problems" / "README.md", *MANUAL]
# The examples of the other pages take seconds, and are marked slow.
QUICK_PAGES = {"belief-functions", "estimator", "formulas", "models", "saved-models", "solvers", "tutorial"}
# These install the project, run these tests, or rewrite the pages from long measurements.
SKIPPED_COMMANDS = re.compile(r"python3? (-m )?(venv|benchmarks)|\.ci/run")


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """Return the language and text of each Python or shell block."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", read(page), re.S | re.M)


def pages_with_examples():
    for page in PAGES:
        if not examples(page):
            continue
        marks = [] if page.stem in QUICK_PAGES else [pytest.mark.slow]
        yield pytest.param(page, id=page.stem, marks=marks)


def anchors(page):
    """Return the anchor that GitHub gives to each heading."""
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def run_line(line):
    for command in line.split(" && "):
        words = shlex.split(command, comments=True)
        if Path(words[0]).name == "evsolve":
            assert run(words[1:]) == 0, command
        elif not SKIPPED_COMMANDS.search(line):
            subprocess.run(command, shell=True, check=True)


def run_as_script(text, path):
    path.write_text(text, encoding="utf-8")
    subprocess.run([sys.executable, path], check=True)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A page's examples share a folder and a namespace, and run in their order."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "problems").symlink_to(ROOT / "problems")
    namespace = {"__name__": "example"}
    for number, (language, text) in enumerate(examples(page), start=1):
        if language == "sh":
            for line in text.splitlines():
                run_line(line)
        elif "__main__" in text or "@kernel" in text:  # workers and kernels need a real script
            run_as_script(text, tmp_path / f"example_{number}.py")
        else:
            exec(compile(text, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    """This checks the files as a repository shows them; `mkdocs build --strict` checks the built site."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target)


def test_the_readme_lists_every_page():
    contents = read(ROOT / "README.md").partition("## Documentation")[2]
    missing = [page.name for page in MANUAL if f"(docs/{page.name})" not in contents]
    assert not missing


def test_the_api_page_lists_every_exported_name():
    listed = set(re.findall(r"^::: (\S+)", read(ROOT / "docs" / "api.md"), re.M))
    exported = {f"evsolve.{name}" for name in evsolve.__all__}
    exported |= {f"evsolve.belief.{name}" for name in belief.__all__ if name not in evsolve.__all__}
    assert not exported - listed
