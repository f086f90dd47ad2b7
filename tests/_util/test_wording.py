"""Messages name arguments in Python and options on the command line, and output is UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from evsolve import EvidentialLogisticRegression, InputError
from evsolve._util.wording import command_line as on_the_command_line
from evsolve._util.wording import option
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
    with on_the_command_line():
        assert option(*given) == command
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


def test_workers_speak_as_their_caller_does():
    with on_the_command_line():
        assert list(map_tasks(option, ["tol", "max_gap"], n_jobs=2)) == ["--tol", "--max-gap"]
    assert list(map_tasks(option, ["tol", "max_gap"], n_jobs=2)) == ["tol", "max_gap"]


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
