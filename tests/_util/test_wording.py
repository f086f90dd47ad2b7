"""Messages name arguments in Python and options on the command line, and output is UTF-8."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from evsolve import EvidentialLogisticRegression, InputError
from evsolve._util.wording import for_command_line, message, option
from evsolve.studies.jobs.workers import map_tasks
from evsolve.tables.dataset import load_dataset
from tests import command_line

evsolve = command_line.evsolve


@pytest.mark.parametrize(
    ("given", "python", "command"),
    [
        (["tol"], "tol", "--tol"),
        (["classes", ...], "classes=", "--classes"),
        (["solver", "auto"], "solver='auto'", "--solver auto"),
        (["drop_missing", True], "drop_missing=True", "--drop-missing"),
        (["random_state", 1], "random_state=1", "--seed 1"),
    ],
)
def test_spellings(given, python, command):
    assert for_command_line(option(*given)) == command
    assert option(*given) == python


@pytest.mark.parametrize(
    ("cells", "command", "reader", "estimator"),
    [
        (["a", "b", "c", "d"], "--id or leave it out with --features", "id_column=", "drop it from X"),
        (["1", "2", "n.d.", "3"], "--categorical", "categorical=", "dtype 'category'"),
        (["2024-01-02"] * 4, "--features", "features=", "drop it from X"),
        (["a", None, "b", "a"], "--drop-missing", "drop_missing=True", "drop those rows"),
    ],
)
def test_each_caller_is_told_its_own_fix(evsolve, cells, command, reader, estimator):
    name = "drop_missing=True --features"  # a user's text that looks like ours stays as it is
    table = pd.DataFrame({name: cells, "y": [0, 1] * 2})
    table.to_csv("t.csv", index=False)
    for expected in command, repr(name):
        evsolve("predict t.csv --target y").assert_refused(expected)
    for call, fix in (
        (lambda: load_dataset("t.csv", target="y"), reader),
        (lambda: EvidentialLogisticRegression().fit(table[[name]], table["y"]), estimator),
    ):
        with pytest.raises(InputError, match=fix) as refusal:
            call()
        assert name in str(refusal.value) and "--" not in str(refusal.value).replace(name, "")


def test_a_message_keeps_both_wordings_through_a_worker():
    messages = list(map_tasks(option, ["tol", "max_gap"], n_jobs=2))
    assert messages == ["tol", "max_gap"]
    assert list(map(for_command_line, messages)) == ["--tol", "--max-gap"]


def test_a_part_is_never_read_as_a_template():
    error = InputError(message("{} needs {}.", "{0.__class__}", option("tol")))
    assert str(error) == "{0.__class__} needs tol."
    assert for_command_line(error) == "{0.__class__} needs --tol."


def test_no_f_string_drops_the_wording_for_the_command_line():
    dropped = []
    for path in (Path(__file__).parents[2] / "evsolve").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FormattedValue) and ast.unparse(node.value).startswith(
                ("option(", "message(", "joined(")
            ):
                dropped.append(f"{path.name}:{node.lineno}")
    assert not dropped


def test_redirected_output_is_utf8_whatever_the_console():
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "evsolve",
            "counts",
            "3",
            "4",
            "--classes",
            "é,猫",
            "--method=idm",
            "--format=csv",
        ],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=True,
    )
    assert "{é, 猫}" in done.stdout.decode("utf-8")
