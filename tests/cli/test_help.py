"""The help pages are whole, grouped and narrow, and their examples run."""

import re
import shlex

import pytest
from typer.main import get_command

from evsolve.cli import app
from tests import command_line

evsolve = command_line.evsolve
COMMANDS = get_command(app).commands
SLOW = ("compare", "coverage", "export", "plot", "reproduce", "study", "validate")


def section(page, heading):
    return page.split(f"\n{heading}:\n")[1].split("\n\n")[0]


def squeezed(text):
    """Return the text without its spaces and line breaks, which wrapping changes."""
    return "".join(text.split())


@pytest.mark.quick
@pytest.mark.parametrize("columns", ["80", "200"])
@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_a_page_is_plain_text_within_80_columns(evsolve, monkeypatch, name, columns):
    monkeypatch.setenv("COLUMNS", columns)
    status, page, errors = evsolve(f"{name} --help")
    assert (status, errors) == (0, "")
    assert all(len(line) < 80 and line.isprintable() for line in page.splitlines())
    assert f"  evsolve {name}" in section(page, "Examples")


@pytest.mark.quick
def test_the_first_page_shows_whole_descriptions(evsolve):
    page = squeezed(evsolve("--help").out)
    for name, command in COMMANDS.items():
        assert name + squeezed(command.help.split("\n\n")[0]) in page
    assert "[belief,plausibility]" in page  # brackets are not taken for markup


@pytest.mark.quick
@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_stands_under_a_heading(evsolve, name):
    page = evsolve(f"{name} --help").out
    assert re.findall(r"--[\w-]+", section(page, "Other")) == ["--help"]
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option" and not parameter.hidden:
            listed = section(page, parameter.rich_help_panel)
            assert parameter.opts[0] in listed
            assert squeezed(parameter.help) in squeezed(listed)


@pytest.mark.quick
def test_defaults_and_required_options_are_shown(evsolve):
    assert "Default:plug-in." in squeezed(section(evsolve("predict --help").out, "Decisions"))
    assert "Required." in section(evsolve("fit --help").out, "Output")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else []) for name in ["", *COMMANDS]]
)
def test_the_examples_run(evsolve, name):
    lines = section(evsolve(f"{name} --help").out, "Examples").splitlines()
    examples = [words for words in (shlex.split(line, comments=True) for line in lines) if words]
    assert examples
    for program, *arguments in examples:
        outcome = evsolve("", *arguments)
        assert (program, outcome.status) == ("evsolve", 0), outcome.err
