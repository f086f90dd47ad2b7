"""Every example in the manual runs. A page's examples share a folder and a namespace, in their order."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from evsolve.cli import run
from evsolve.solvers import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "problems" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"belief-functions", "combining", "estimator", "formulas", "models", "saved-models", "tutorial"}
# These install the project, run these tests, or rewrite the pages from long measurements.
OUTSIDE = re.compile(r"python3? (-m )?(venv|benchmarks)|\.ci/run")


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run_line(line):
    for command in line.split(" && "):
        words = shlex.split(command, comments=True)
        if Path(words[0]).name == "evsolve":
            assert run(words[1:]) == 0, command
        elif not OUTSIDE.search(line):
            subprocess.run(command, shell=True, check=True)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem not in QUICK))
        for page in PAGES
        if examples(page)
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "problems").symlink_to(ROOT / "problems")
    namespace = {"__name__": "example"}
    for number, (language, text) in enumerate(examples(page)):
        if language == "sh":
            for line in text.splitlines():
                run_line(line)
        elif "__main__" in text or "@kernel" in text:  # workers and kernels need a real script
            (script := tmp_path / f"example_{number}.py").write_text(text, encoding="utf-8")
            subprocess.run([sys.executable, script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
        else:
            exec(compile(text, f"{page.name}, example {number + 1}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
