"""Verdicts, advice and reports name arguments in Python and options on the command line."""

import numpy as np
import pytest

import evsolve
from evsolve._util.wording import for_command_line
from tests import command_line

pytestmark = pytest.mark.slow

run = command_line.evsolve

X = np.random.default_rng(0).normal(size=(40, 1))
Y = X[:, 0] + np.random.default_rng(1).logistic(size=40) > 0


@pytest.fixture(scope="module")
def model():
    return evsolve.EvidentialLogisticRegression().fit(X, Y)


def test_a_verdict_has_both_wordings(model):
    verdict = evsolve.validate(model, X, max_gap=0.9, max_rows=3, certify=0).verdict
    assert "leave out max_rows to" in verdict
    assert "leave out --max-rows to" in for_command_line(verdict)


def test_a_refusal_has_both_wordings(model):
    with pytest.raises(evsolve.InputError, match=r"computed for as X\.") as refusal:
        evsolve.validate(model, X, against=[[0, 0.2, 0.3, 0.5]])
    assert for_command_line(refusal.value).endswith("computed for as --at.")


def test_a_study_report_advises_whoever_wrote_it(run, tmp_path):
    study = evsolve.study(X, Y, repetitions=2, rivals=[], mode="normal")
    page = study.write(tmp_path / "python").read_text(encoding="utf-8")
    assert "use repetitions=50" in page and "folder for checkpoints=" in page

    np.savetxt(tmp_path / "t.csv", np.column_stack([X, Y]), delimiter=",", header="x,y", comments="")
    run("study t.csv --target y --repetitions 2 --rivals none --mode normal --out command")
    page = (tmp_path / "command" / "study.html").read_text(encoding="utf-8")
    assert "use --repetitions 50" in page and "folder for --out" in page
